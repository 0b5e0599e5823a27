/** A model for `vscode.lm`. It passes requests to the tests' model server, in Ollama's protocol. */

import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import * as vscode from "vscode";

export const provider: vscode.LanguageModelChatProvider = {
  provideLanguageModelChatInformation: () => [
    {
      id: "small",
      name: "Small test model",
      family: "gpt-4o",
      version: "1",
      maxInputTokens: 16_000,
      maxOutputTokens: 1000,
      capabilities: { toolCalling: true, imageInput: true },
    },
  ],

  async provideLanguageModelChatResponse(_model, messages, { tools }, progress, token) {
    const stop = new AbortController();
    token.onCancellationRequested(() => stop.abort());
    const sent = messages.map(({ role, content }) => ({ role, content: JSON.stringify(content) }));
    const request = { method: "POST", body: JSON.stringify({ messages: sent, tools }) };
    const reply = await fetch(`${process.env.MODEL_URL}/api/chat`, {
      ...request,
      signal: stop.signal,
    });
    if (!reply.ok) throw new Error(`Status ${reply.status}`);
    for await (const line of createInterface(Readable.from(reply.body!))) {
      const { message } = JSON.parse(line) as { message: { content: string } };
      progress.report(new vscode.LanguageModelTextPart(message.content));
    }
  },

  provideTokenCount: () => Promise.reject(new Error("ctxd counts by itself.")),
};
