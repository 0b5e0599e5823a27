/** An extension such as an author would write on `vscode.lm`. The tests run its commands. */

import assert from "node:assert/strict";
import { Client } from "ctxd-client";
import { prepare } from "ctxd-client/vscode";
import * as vscode from "vscode";
import { ask, summarise } from "../build/manual.js";
import { provider } from "./model.js";

const { LanguageModelChatMessage: Message, LanguageModelDataPart: Data } = vscode;
const text = (value: string) => new vscode.LanguageModelTextPart(value);
const tools = [{ name: "run", description: "Runs a command.", inputSchema: { type: "object" } }];
const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";

class Thinking {
  value = "The parser, perhaps.";
}

function step(number: number, output: unknown[]) {
  const call = new vscode.LanguageModelToolCallPart(`call${number}`, "run", {
    command: `make t${number}`,
  });
  const result = new vscode.LanguageModelToolResultPart(call.callId, output);
  return [Message.Assistant([text(`Step ${number}.`), call]), Message.User([result])];
}

function history(steps: number) {
  const output = (number: number) => `target ${number} was built in the usual way\n`.repeat(60);
  const work = Array.from({ length: steps }, (_, number) => step(number, [text(output(number))]));
  return [Message.User("Fix the failing build."), ...work.flat()];
}

function everyKindOfPart() {
  const image = Data.image(new Uint8Array(Buffer.from(PIXEL, "base64")), "image/png");
  const pdf = new Data(new Uint8Array([37, 80, 68, 70, 255]), "application/pdf");
  const tsx = new vscode.LanguageModelPromptTsxPart({ node: { children: ["a"] } });
  return [
    Message.User([text("Qu’est-ce? 🙂"), image, pdf], "ada"),
    Message.Assistant([new Thinking(), text("Let me look.")]),
    Message.User("Go on.", "ada"),
    ...step(1, [text("one"), image, tsx, Data.json({ a: 1 })]),
    ...step(2, [text("two")]),
  ];
}

/** Each part's class and fields, with bytes as numbers, whatever holds them. */
function described(value: unknown): unknown {
  if (value instanceof Uint8Array || Array.isArray(value)) return Array.from(value, described);
  if (!value || typeof value !== "object") return value;
  return [value.constructor, Object.entries(value).map(([key, each]) => [key, described(each)])];
}

export function activate(context: vscode.ExtensionContext) {
  const program = vscode.extensions.getExtension("ctxd.ctxd")!.extensionPath + "/dist/ctxd/ctxd";
  const ctx = new Client({ command: [program] });
  const workspace = vscode.workspace.workspaceFolders![0]!.uri.fsPath;
  const chat = ctx.conversation(`author in ${workspace}`, { workspace });

  const commands: Record<string, (model: vscode.LanguageModelChat) => unknown> = {
    async convert(model) {
      const own = ctx.conversation("every kind of part");
      const marked = (at: number) => {
        const messages = everyKindOfPart();
        messages
          .at(at)!
          .content.push(new Data(new TextEncoder().encode("ephemeral"), "cache_control"));
        return messages;
      };
      const first = await prepare(own, model, marked(2), { tools });
      assert.deepEqual(described(first.body), described(marked(2)));
      const second = await prepare(own, model, marked(-1), { tools });
      assert.deepEqual(described(second.body), described(marked(-1)));
      assert.equal(second.report.cachedPrefixTokens > 0.9 * first.tokens, true);
      return "the same";
    },
    async ask(model) {
      let answer = "";
      for await (const piece of (await ask(chat, model, history(40), tools)).text) answer += piece;
      return answer;
    },
    async summarise(model) {
      await prepare(chat, model, history(12));
      return summarise(chat, model);
    },
    print() {
      const channel = vscode.window.createOutputChannel("Author");
      channel.show();
      setInterval(() => channel.appendLine("a line of output"), 200);
      return "printing";
    },
  };

  context.subscriptions.push(vscode.lm.registerLanguageModelChatProvider("test", provider));
  for (const [name, command] of Object.entries(commands)) {
    vscode.commands.registerCommand(`author.${name}`, async () => {
      const [model] = await vscode.lm.selectChatModels({ vendor: "test" });
      const outcome = await Promise.resolve(command(model!)).catch((error: Error) => error.stack);
      void vscode.window.showInformationMessage(`Author: ${String(outcome)}`);
    });
  }
}
