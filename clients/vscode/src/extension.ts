import { delimiter, dirname } from "node:path";
import { Client } from "ctxd-client";
import * as vscode from "vscode";
import { commands } from "./commands.js";
import { Documents } from "./documents.js";
import { Meter } from "./meter.js";
import { Summary } from "./summary.js";

export function activate(context: vscode.ExtensionContext): void {
  const bundled = context.asAbsolutePath(
    `dist/ctxd/ctxd${process.platform === "win32" ? ".exe" : ""}`,
  );
  const program = vscode.workspace.getConfiguration("ctxd").get<string>("executable") || bundled;
  const ctx = new Client({ command: [program] });
  const log = vscode.window.createOutputChannel("ctxd", { log: true });
  const meter = new Meter(ctx, log);
  const summary = new Summary();

  // For `ctxd run` in the terminal. It comes last, so that a ctxd that the user installed wins.
  context.environmentVariableCollection.append("PATH", delimiter + dirname(bundled));

  context.subscriptions.push(
    meter,
    summary,
    new Documents(ctx, meter, log),
    ...commands(ctx, meter, summary),
    { dispose: () => ctx.close() },
    log,
  );
}
