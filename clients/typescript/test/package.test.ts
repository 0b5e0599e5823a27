/** The packed tarball, as a user gets it in an empty project. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import { buildSync } from "esbuild";
import { newFolder } from "./daemons.js";

const PROGRAM = `
import { Client, NotFound } from "ctxd-client";
import { ModelService } from "ctxd-client/v1/model";

async function main() {
  const ctx = new Client();
  const { tokens } = await ctx.countText("hello world", { model: "gpt-4o" });
  const { maxInputTokens } = await ctx.service(ModelService).getLimits({ model: "gpt-5" });
  const typed = await ctx.conversation("none").history().catch((e) => e instanceof NotFound);
  console.log(JSON.stringify([tokens, maxInputTokens, typed]));
}
void main();
`;
const PRINTED = "[2,272000,true]\n";

const project = newFolder();
const env = { ...process.env, CTXD_HOME: newFolder() };
const run = (cwd: string, program: string, ...rest: string[]) =>
  execFileSync(program, rest, { cwd, env, encoding: "utf8", timeout: 120_000 });

const tarball = run(
  ".",
  "npm",
  "pack",
  "--silent",
  "--ignore-scripts",
  "--pack-destination",
  project,
);
writeFileSync(join(project, "package.json"), '{"type": "module"}');
writeFileSync(join(project, "main.ts"), PROGRAM);
run(project, "npm", "install", "--silent", "--prefer-offline", "--no-audit", `./${tarball.trim()}`);

test("it type-checks and runs as ESM, and the program ends without close()", () => {
  const tsc = resolve("node_modules/.bin/tsc");
  run(project, tsc, "--strict", "--module", "nodenext", "--skipLibCheck", "main.ts");
  assert.equal(run(project, process.execPath, "main.js"), PRINTED);
});

test("it runs bundled as CommonJS, with no node_modules", () => {
  const outfile = join(newFolder(), "extension.cjs");
  const entryPoints = [join(project, "main.ts")];
  buildSync({ entryPoints, outfile, bundle: true, minify: true, platform: "node", format: "cjs" });
  assert.equal(run(project, process.execPath, outfile), PRINTED);
});

test("its core bundles for a browser", () => {
  const stdin = { contents: 'export * from "ctxd-client/core"', resolveDir: project };
  const { outputFiles } = buildSync({ stdin, bundle: true, write: false, platform: "browser" });
  assert.match(outputFiles[0]!.text, /CoreClient/);
});
