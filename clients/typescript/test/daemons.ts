/** Real daemons for tests, each in a home of its own. CTXD_EXECUTABLE names the program. */

import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "../src/node/index.js";

const folders: string[] = [];

process.env.CTXD_IDLE_TIMEOUT = "120";
process.on("exit", () => {
  for (const folder of folders) {
    try {
      process.kill(endpointOf(folder).pid, "SIGKILL");
    } catch {
      // No daemon is running there.
    }
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
});

/** It is removed when the process ends, with any daemon that lives in it. */
export function newFolder(): string {
  folders.push(mkdtempSync(join(tmpdir(), "ctxd-")));
  return folders.at(-1)!;
}

/** A client of a daemon that is started with these variables. */
export function newDaemon(env: Record<string, string> = {}) {
  const home = newFolder();
  const variables = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  const command = ["env", ...variables, process.env.CTXD_EXECUTABLE ?? "ctxd"];
  return { home, ctx: new Client({ home, command }) };
}

export function endpointOf(home: string) {
  const published = readFileSync(join(home, "run", "endpoint.json"), "utf8");
  return JSON.parse(published) as { address: string; pid: number };
}

export function history(steps: number) {
  const messages = [{ role: "user", content: "Fix the parser." }];
  for (let step = 0; step < steps; step++) {
    messages.push({ role: "assistant", content: `I read part ${step} of the parser. `.repeat(40) });
    messages.push({ role: "user", content: "Go on." });
  }
  return { model: "gpt-4o", messages };
}
