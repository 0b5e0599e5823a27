/**
 * A whole agent loop. Each line of input is a message, and "/condense" condenses the history.
 *
 *     OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_API_KEY=none node agent.js MODEL
 */

import { randomUUID } from "node:crypto";
import { readdir } from "node:fs/promises";
import { createInterface } from "node:readline";
import { Client, CtxdError } from "ctxd-client";
import OpenAI from "openai";

const openai = new OpenAI();
const ctx = new Client();
const chat = ctx.conversation(randomUUID(), { workspace: "." });
const request: OpenAI.ChatCompletionCreateParamsNonStreaming = {
  model: process.argv[2] ?? "gpt-5",
  messages: [],
  tools: [
    {
      type: "function",
      function: { name: "list_files", description: "Lists the project's files." },
    },
    ...(await ctx.contextTools("openai-chat")),
  ],
};

async function askModel(): Promise<OpenAI.ChatCompletionMessage> {
  for (;;) {
    const fitted = await chat.prepare(request);
    try {
      const reply = await openai.chat.completions.create(fitted.body);
      await chat.recordUsage(reply);
      return reply.choices[0]!.message;
    } catch (error) {
      if (!(await chat.reportError(error)).retry) throw error;
    }
  }
}

async function runTool(call: { name: string; arguments: string }): Promise<string> {
  if (chat.isContextTool(call.name)) return chat.callTool(call.name, call.arguments);
  // Output goes in whole. `prepare` shortens it when the window is full.
  return (await readdir(".", { recursive: true })).sort().join("\n");
}

async function answer(content: string): Promise<void> {
  request.messages.push({ role: "user", content });
  for (;;) {
    const message = await askModel();
    request.messages.push(message);
    if (!message.tool_calls?.length) return console.log(message.content);
    for (const call of message.tool_calls.filter((call) => call.type === "function")) {
      const content = await runTool(call.function);
      request.messages.push({ role: "tool", tool_call_id: call.id, content });
    }
  }
}

async function condense(): Promise<void> {
  try {
    for await (const event of chat.condense()) process.stdout.write(event.text);
    console.log();
  } catch (error) {
    if (!(error instanceof CtxdError)) throw error;
    console.log(error.message);
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  await (line === "/condense" ? condense() : answer(line));
}
