import { randomUUID } from "node:crypto";
import { type Client, CondensationState, type Conversation } from "ctxd-client";
import { type Condensation, CondenseService } from "ctxd-client/v1/condense";
import * as lm from "ctxd-client/vscode";
import * as vscode from "vscode";
import { figure } from "./meter.js";
import type { Summary } from "./summary.js";

interface Writer extends vscode.QuickPickItem {
  /** Without one, the label names a summariser of the daemon's. */
  model?: vscode.LanguageModelChat;
}

/** Returns what to tell the user, or nothing if no writer was chosen. */
export async function condense(ctx: Client, chat: Conversation, summary: Summary) {
  const writer = await chooseWriter(ctx);
  if (!writer) return;
  await summary.open();
  const location = vscode.ProgressLocation.Notification;
  const notice = { location, title: "ctxd: Condensing", cancellable: true };
  return vscode.window.withProgress(notice, async (progress, token) => {
    const stop = new AbortController();
    token.onCancellationRequested(() => stop.abort());
    const options = { name: randomUUID(), signal: stop.signal };
    const events = writer.model
      ? lm.condense(chat, writer.model, options)
      : chat.condense({ ...options, summariser: writer.label });
    let result: Condensation | undefined;
    try {
      for await (const event of events) {
        summary.text = (event.restart ? "" : summary.text) + event.text;
        const { part = 0, parts = 0 } = event.progress ?? {};
        if (parts > 1) progress.report({ message: `part ${part} of ${parts}` });
        result = event.result;
      }
    } catch (error) {
      if (!stop.signal.aborted) throw error;
      // It may have been applied just before.
      result = await chat.cancelCondensation({ name: options.name });
    }
    if (result?.state !== CondensationState.APPLIED) return "Cancelled. Nothing has changed.";
    summary.text = result.summary;
    const saving = `from ${figure(result.tokensBefore)} to ${figure(result.tokensAfter)} tokens`;
    return `Condensed ${saving}. ${result.fellBack ? result.message : ""}`.trim();
  });
}

/** The conversation goes to a model only if the user has chosen that one. */
async function chooseWriter(ctx: Client): Promise<Writer | undefined> {
  const { names, defaultName } = await ctx.service(CondenseService).listSummarisers({});
  const own = [...new Set([defaultName, ...names])].filter((name) => name !== "host");
  const models = await vscode.lm.selectChatModels();
  const writers = [
    ...own.map((label) => ({ label, description: "ctxd" })),
    ...models.map((model) => ({ label: model.name, description: model.vendor, model })),
  ];
  if (writers.length === 1) return writers[0];
  return vscode.window.showQuickPick(writers, { placeHolder: "Who writes the summary?" });
}
