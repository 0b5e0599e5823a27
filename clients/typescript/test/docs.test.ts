/** The manual's TypeScript snippets type-check against the built package. */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { test } from "node:test";

const DOCS = "../../docs";
const IMPORT = /^import [^;]*;\n/gm;

/** What the snippets leave to their reader. */
const HOST = `
declare const openai: import("openai").OpenAI;
declare const request: import("openai").OpenAI.ChatCompletionCreateParamsNonStreaming;
declare const output: string, workspace: string, path: string, storage: string, line: number;
declare const join: typeof import("node:path").join;
type Position = { readonly line: number; readonly character: number };
type Change = { readonly range: { start: Position; end: Position }; readonly text: string };
type Opened = { fileName: string; getText(): string };
type Changed = { document: Opened; contentChanges: readonly Change[] };
declare const vscode: {
  workspace: {
    onDidOpenTextDocument(listener: (document: Opened) => unknown): void;
    onDidChangeTextDocument(listener: (event: Changed) => unknown): void;
  };
};`;

/** Each snippet is a block inside the one before, so it may use that one's names or reuse them. */
function program(snippets: string[]): string {
  const imports = new Set(snippets.flatMap((snippet) => snippet.match(IMPORT) ?? []));
  const blocks = snippets.map(
    (snippet) => `{\n${snippet.replace(IMPORT, "").replace(/^export /gm, "")}`,
  );
  return [...imports, HOST, ...blocks, "}".repeat(blocks.length), "export {};"].join("\n");
}

test("the manual's snippets type-check", () => {
  mkdirSync("build/docs", { recursive: true });
  const pages = ["README.md", ...readdirSync(DOCS).map((name) => `${DOCS}/${name}`)];
  const files = pages.flatMap((page) => {
    const text = page.endsWith(".md") ? readFileSync(page, "utf8") : "";
    const snippets = [...text.matchAll(/^```ts\n(.*?)^```$/gms)].map((match) => match[1]!);
    if (!snippets.length) return [];
    const file = `build/docs/${page.split("/").at(-1)}.ts`;
    writeFileSync(file, program(snippets));
    return [file];
  });
  assert(files.includes("build/docs/clients.md.ts"));

  const options = "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext --types node";
  const { status, stdout } = spawnSync("node_modules/.bin/tsc", [...options.split(" "), ...files]);
  assert.equal(status, 0, String(stdout));
});
