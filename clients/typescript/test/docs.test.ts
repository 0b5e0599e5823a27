/** The manual's TypeScript snippets type-check against the built package, and run. */

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { InspectorService } from "../src/gen/ctxd/v1/inspector_pb.js";
import { history, newDaemon, newFolder } from "./daemons.js";

const DOCS = "../../docs";
const IMPORT = /^import [^;]*;\n/gm;

/** What the snippets leave to their reader. */
const HOST = `
const { join } = await import("node:path");
const { OpenAI } = await import("openai");
const answer = { choices: [], usage: { prompt_tokens: 4000 } };
const openai = new OpenAI({ apiKey: "none", fetch: async () => Response.json(answer) });
const request: import("openai").OpenAI.ChatCompletionCreateParamsNonStreaming =
  ${JSON.stringify(history(12))};
const [workspace, storage] = [process.argv[2]!, process.argv[2]!];
const [output, path, line] = ["error\\n".repeat(5000), join(workspace, "a.ts"), 0];
const document = { fileName: path, uri: { scheme: "file", path }, getText: () => "let a" };
type TextDocument = typeof document;
const at = { line: 0, character: 5 } as const;
const changed = { document, contentChanges: [{ range: { start: at, end: at }, text: "b" }] } as const;
const vscode = {
  workspace: {
    getWorkspaceFolder: (uri: TextDocument["uri"]) => uri.path.startsWith(workspace),
    onDidOpenTextDocument: (listener: (opened: typeof document) => unknown) => listener(document),
    onDidChangeTextDocument: (listener: (event: typeof changed) => unknown) =>
      [{ ...changed, document: { ...document, fileName: "never-opened.ts" } }, changed].map(listener),
  },
};`;

/** What follows each page's snippets, and what they all must print. */
const ENDINGS: Record<string, [string, RegExp]> = {
  "README.md": ["console.log(fitted.tokens);", /^\d{4}$/m],
  "clients.md": ["console.log(markdown, await ctx.status());", /parser.*let ab.*pid/s],
  "inspector.md": [
    `const element = { textContent: "" } as HTMLElement;
    await condense(process.argv[3]!, element);
    console.log(element.textContent);`,
    /parser/,
  ],
};

/** Each snippet is a block inside the one before, so it may use that one's names or reuse them. */
function program(snippets: string[]): string {
  const imports = new Set(snippets.flatMap((snippet) => snippet.match(IMPORT) ?? []));
  const blocks = snippets.map(
    (snippet) => `{\n${snippet.replace(IMPORT, "").replace(/^export /gm, "")}`,
  );
  return [...imports, HOST, ...blocks, "}".repeat(blocks.length), "export {};"].join("\n");
}

for (const page of ["README.md", ...readdirSync(DOCS).map((name) => `${DOCS}/${name}`)]) {
  const text = page.endsWith(".md") ? readFileSync(page, "utf8") : "";
  const snippets = [...text.matchAll(/^```ts\n(.*?)^```$/gms)].map((match) => match[1]!);
  const name = basename(page);
  if (!snippets.length && !ENDINGS[name]) continue;

  test(`the snippets of ${name} type-check and run`, async () => {
    const [{ ctx, home }, folder] = [newDaemon(), newFolder()];
    const [ending, printed] = ENDINGS[name] ?? ["", /^/];
    mkdirSync(join(folder, "ctxd"));
    symlinkSync(process.env.CTXD_EXECUTABLE!, join(folder, "ctxd", "ctxd"));
    await ctx.conversation("task-42").prepare(history(12));
    const { address, token } = await ctx.service(InspectorService).openInspector({});
    const source = program([...snippets, ending])
      .replace("/path/to/project", folder)
      .replace("http://127.0.0.1:7412", address);
    mkdirSync("build/docs", { recursive: true });
    writeFileSync(`build/docs/${name}.ts`, source);

    const options = "--ignoreConfig --strict --skipLibCheck --module nodenext --types node";
    const compiled = spawnSync("node_modules/.bin/tsc", [
      ...options.split(" "),
      "--rootDir",
      "build/docs",
      `build/docs/${name}.ts`,
    ]);
    assert.equal(compiled.status, 0, String(compiled.stdout));
    const env = { ...process.env, CTXD_HOME: home };
    const done = spawnSync(process.execPath, [`build/docs/${name}.js`, folder, token], { env });
    assert.equal(done.status, 0, String(done.stderr));
    assert.match(String(done.stdout), printed);
  });
}
