import { delimiter, dirname } from "node:path";
import { Client } from "ctxd-client";
import * as vscode from "vscode";
import { commands } from "./commands.js";
import { Documents } from "./documents.js";
import { Meter } from "./meter.js";
import { Summary } from "./summary.js";

let stop: (() => Promise<void>) | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const bundled = context.asAbsolutePath(
    `dist/ctxd/ctxd${process.platform === "win32" ? ".exe" : ""}`,
  );
  const program = vscode.workspace.getConfiguration("ctxd").get<string>("executable") || bundled;
  const ctx = new Client({ command: [program] });
  const log = vscode.window.createOutputChannel("ctxd", { log: true });
  const meter = new Meter(ctx, log);
  const summary = new Summary();
  const documents = new Documents(ctx, meter, log);

  // For `ctxd run` in the terminal. It comes last, so that a ctxd that the user installed wins.
  context.environmentVariableCollection.append("PATH", delimiter + dirname(bundled), {
    applyAtProcessCreation: true,
    // A shell's start-up files may replace PATH, as Debian's /etc/profile does.
    applyAtShellIntegration: true,
  });

  context.subscriptions.push(meter, summary, ...commands(ctx, meter, summary));
  stop = () => documents.close().finally(() => ctx.close());
}

/** VS Code waits for this, and not for subscriptions. */
export async function deactivate(): Promise<void> {
  await stop?.();
}
