/** The commands. Each acts on the conversation that the status bar shows. */

import type { Client, Conversation } from "ctxd-client";
import { InspectorService } from "ctxd-client/v1/inspector";
import * as vscode from "vscode";
import { condense } from "./condense.js";
import { figure, type Meter } from "./meter.js";
import type { Summary } from "./summary.js";

/** It returns what to tell the user. */
type Command = () => Promise<string | void>;

export function commands(ctx: Client, meter: Meter, summary: Summary): vscode.Disposable[] {
  async function newest(): Promise<Conversation> {
    const [info] = await meter.refresh();
    if (info) return ctx.conversation(info.id);
    throw new Error("This workspace has no conversation yet. Start an agent with `ctxd run`.");
  }

  const all: Record<string, Command> = {
    condense: async () => condense(ctx, await newest(), summary),
    undo: async () => `Undone: ${figure((await (await newest()).undo()).tokens)} tokens.`,
    pin: async () => pin(await newest()),
    unpin: async () => unpin(await newest()),
    inspect: async () => inspect(ctx, (await meter.refresh())[0]?.id),
    menu: async () =>
      void (await vscode.commands.executeCommand("workbench.action.quickOpen", ">ctxd: ")),
  };
  return Object.entries(all).map(([name, command]) =>
    vscode.commands.registerCommand(`ctxd.${name}`, async () => {
      try {
        const outcome = await command();
        if (outcome) void vscode.window.showInformationMessage(unlinked(outcome));
        await meter.refresh();
      } catch (error) {
        void vscode.window.showErrorMessage(unlinked((error as Error).message));
      }
    }),
  );
}

/** A notification makes links of `[text](command:…)`, and a file's name could spell one. */
function unlinked(text: string): string {
  return `ctxd: ${text.replaceAll("](", "] (")}`;
}

/** A list draws `$(name)` as an icon, and shell code is full of those. */
function asLabel(text: string): string {
  return text.replace(/\s+/g, " ").replace(/\$\([a-z\d-]+(~[a-z]+)?\)/gi, "\\$&");
}

async function pin(chat: Conversation): Promise<string> {
  const { document, selections = [] } = vscode.window.activeTextEditor ?? {};
  const chosen = selections.filter((selection) => document?.getText(selection).trim());
  if (!document || !chosen.length) throw new Error("Select the text to pin.");
  const path = vscode.workspace.asRelativePath(document.uri);
  const places = [];
  for (const selection of chosen) {
    const { start, end } = selection;
    const [first, last] = [start.line + 1, end.line + (end.character ? 1 : 0)];
    const place = `${path}, ${first === last ? `line ${first}` : `lines ${first}-${last}`}`;
    const text = document.getText(selection).trimEnd();
    let fence = "```";
    while (text.includes(fence)) fence += "`";
    await chat.pin(`From ${place}:\n${fence}\n${text}\n${fence}`);
    places.push(place);
  }
  return `Pinned ${places.join("; ")}.`;
}

async function unpin(chat: Conversation): Promise<string | void> {
  const { pins } = await chat.describe();
  if (!pins.length) return "Nothing is pinned.";
  const items = pins.map(({ id, text }) => ({ id, label: asLabel(text) || id }));
  const chosen = await vscode.window.showQuickPick(items, { placeHolder: "Which pin?" });
  if (chosen && (await chat.unpin(chosen.id))) return "The pin is removed.";
}

async function inspect(ctx: Client, conversation: string | undefined): Promise<void> {
  const { address, token } = await ctx.service(InspectorService).openInspector({});
  // In a remote window this forwards the port, and may drop a fragment.
  const page = await vscode.env.asExternalUri(vscode.Uri.parse(address));
  // VS Code applies `encodeURI` itself, so no link can hold & or + in an id. Then the list opens.
  const named = conversation && !/[&+]/.test(conversation) ? `&conversation=${conversation}` : "";
  await vscode.env.openExternal(page.with({ fragment: `token=${token}${named}` }));
}
