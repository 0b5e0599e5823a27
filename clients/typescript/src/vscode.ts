/** For extensions on `vscode.lm`: its messages as a typed `Prompt`, and its models as summarisers. */

import { create, type MessageInitShape } from "@bufbuild/protobuf";
import * as vscode from "vscode";
import type { Fitted } from "./bodies.js";
import { newRequestId, within } from "./channel.js";
import type { CondenseOptions } from "./condense.js";
import type { Conversation } from "./conversation.js";
import {
  type CondenseEvent,
  CondenseEventSchema,
  type SummaryPrompt,
} from "./gen/ctxd/v1/condense_pb.js";
import * as pb from "./gen/ctxd/v1/message_pb.js";
import { toJson } from "./json.js";
import type { PrepareOptions } from "./turns.js";

type Message = vscode.LanguageModelChatMessage;
type Block = MessageInitShape<typeof pb.BlockSchema>;

const { User, Assistant } = vscode.LanguageModelChatMessageRole;
// The stable API has no name for it.
const System = 3 as vscode.LanguageModelChatMessageRole;
const ROLES = new Map([
  [User, pb.Role.USER],
  [Assistant, pb.Role.ASSISTANT],
  [System, pb.Role.SYSTEM],
]);

// The types of opaque blocks. That of a data part is its media type.
const PROMPT_TSX = "prompt-tsx";
const UNKNOWN = "unknown";
// Copilot's prompt-cache breakpoint, which moves from turn to turn.
const CACHE_CONTROL = "cache_control";
const TEXTUAL = /^text\/|[/+](json|xml)\b/;

/** As `chat.prepare`, with the messages to give `model.sendRequest` as the `body`. */
export async function prepare(
  chat: Conversation,
  model: vscode.LanguageModelChat,
  messages: readonly Message[],
  options: PrepareOptions & { tools?: readonly vscode.LanguageModelChatTool[] } = {},
): Promise<Fitted<Message[]>> {
  const { tools, ...own } = options;
  const originals = [...messages];
  const limits = own.window ? {} : { budget: model.maxInputTokens };
  const endpoint = `${model.vendor}/${model.id}`;
  const all = { model: model.family, endpoint, ...limits, ...own };
  const fitted = await chat.prepare(toPrompt(originals, tools), all);
  return { ...fitted, body: toMessages(fitted.body, originals) };
}

export function toPrompt(
  messages: readonly Message[],
  tools: readonly vscode.LanguageModelChatTool[] = [],
): pb.Prompt {
  return create(pb.PromptSchema, {
    messages: messages.map(({ role, name, content }) => ({
      role: ROLES.get(role),
      id: name,
      blocks: content.map(toBlock),
    })),
    tools: tools.map(({ name, description, inputSchema }) => ({
      name,
      description,
      parametersSchema: inputSchema && JSON.stringify(inputSchema),
    })),
  });
}

/** A part of a class that the stable API lacks, such as thinking, is taken from `originals`. */
export function toMessages(prompt: pb.Prompt, originals: readonly Message[] = []): Message[] {
  const unknown = new Map(originals.flatMap(({ content }) => unknownParts(content)));
  const system = originals.some(({ role }) => role === System) ? System : User;
  const roles = { [pb.Role.ASSISTANT]: Assistant, [pb.Role.SYSTEM]: system } as const;
  const opening = prompt.system.length
    ? [{ role: pb.Role.SYSTEM, blocks: prompt.system, id: "" }]
    : [];
  return [...opening, ...prompt.messages].map((message) => {
    const role = roles[message.role as keyof typeof roles] ?? User;
    const parts = message.blocks.map((block) => toPart(block, unknown)) as Message["content"];
    return new vscode.LanguageModelChatMessage(role, parts, message.id || undefined);
  });
}

/**
 * As `chat.condense`, with the summary written by `model`. Its text streams as it is written, and
 * an event with `restart` discards the text so far. Aborting, or leaving the loop, cancels it.
 */
export async function* condense(
  chat: Conversation,
  model: vscode.LanguageModelChat,
  options: CondenseOptions & { name?: string; dryRun?: boolean } = {},
): AsyncGenerator<CondenseEvent, void> {
  const name = options.name || newRequestId();
  const all = { hostWindow: model.maxInputTokens, ...options, summariser: "host", name };
  let [drafted, ended] = [false, false];
  try {
    for await (const event of chat.condense(all)) {
      ended = !!event.result;
      // The daemon's own text takes the place of the draft.
      const restart: boolean = drafted && !!(event.text || event.prompt);
      drafted &&= !restart;
      yield { ...event, prompt: undefined, restart: restart || event.restart };
      if (!event.prompt) continue;
      let written = "";
      try {
        for await (const text of write(model, event.prompt, options.signal)) {
          [written, drafted] = [written + text, true];
          yield create(CondenseEventSchema, { name, text });
        }
      } catch {
        // The daemon tries again or falls back, and its result says so.
        written = "";
      }
      options.signal?.throwIfAborted();
      await chat.answerPrompt(event, written, { signal: options.signal });
    }
  } finally {
    // Nobody else would answer its prompts. It may not have started.
    if (!ended) await chat.cancelCondensation({ name }).catch(() => {});
  }
}

async function* write(
  model: vscode.LanguageModelChat,
  prompt: SummaryPrompt,
  signal?: AbortSignal,
) {
  const source = new vscode.CancellationTokenSource();
  const cancel = () => source.cancel();
  signal?.addEventListener("abort", cancel);
  try {
    signal?.throwIfAborted();
    const messages = [vscode.LanguageModelChatMessage.User(`${prompt.system}\n\n${prompt.user}`)];
    const justification = "To summarise the older part of a conversation.";
    const reply = await model.sendRequest(messages, { justification }, source.token);
    const pieces = reply.text[Symbol.asyncIterator]();
    // A provider may ignore the cancellation.
    for (let next; !(next = await within(pieces.next(), signal)).done;) yield next.value;
  } finally {
    signal?.removeEventListener("abort", cancel);
    cancel();
    source.dispose();
  }
}

function toBlock(part: unknown): Block {
  if (part instanceof vscode.LanguageModelTextPart) {
    return { kind: { case: "text", value: part.value } };
  }
  if (part instanceof vscode.LanguageModelToolCallPart) {
    const call = { id: part.callId, name: part.name, arguments: JSON.stringify(part.input ?? {}) };
    return { kind: { case: "toolCall", value: call } };
  }
  if (part instanceof vscode.LanguageModelToolResultPart) {
    const { callId, content, isError } = part as typeof part & { isError?: boolean };
    return {
      kind: { case: "toolResult", value: { callId, content: content.map(toBlock), isError } },
    };
  }
  if (part instanceof vscode.LanguageModelDataPart) return dataBlock(part);
  const isTsx = part instanceof vscode.LanguageModelPromptTsxPart;
  const text = utf8Text(toJson((isTsx ? part.value : part) ?? null));
  return { kind: { case: "opaque", value: { type: isTsx ? PROMPT_TSX : UNKNOWN, text } } };
}

function dataBlock({ mimeType: type, data }: vscode.LanguageModelDataPart): Block {
  if (type.startsWith("image/"))
    return { kind: { case: "image", value: { mediaType: type, data } } };
  const ephemeral = type === CACHE_CONTROL;
  // One that is no media type is a provider's own mark, which the model does not read.
  const read = TEXTUAL.test(type)
    ? { text: utf8Text(data) }
    : { mediaType: type.includes("/") ? type : "" };
  return { ephemeral, kind: { case: "opaque", value: { type, data, ...read } } };
}

function toPart({ kind }: pb.Block, unknown: Map<string, unknown>): unknown {
  switch (kind.case) {
    case "text":
      return new vscode.LanguageModelTextPart(kind.value);
    case "image":
      return new vscode.LanguageModelDataPart(kind.value.data, kind.value.mediaType);
    case "toolCall": {
      const { id, name, arguments: input } = kind.value;
      return new vscode.LanguageModelToolCallPart(id, name, JSON.parse(input || "{}") as object);
    }
    case "toolResult": {
      const { callId, content, isError } = kind.value;
      const parts = content.map((block) => toPart(block, unknown));
      const result = new vscode.LanguageModelToolResultPart(callId, parts);
      return isError ? Object.assign(result, { isError }) : result;
    }
    case "opaque": {
      const { type, text, data } = kind.value;
      if (type === PROMPT_TSX) return new vscode.LanguageModelPromptTsxPart(JSON.parse(text));
      if (type !== UNKNOWN) return new vscode.LanguageModelDataPart(data, type);
      return unknown.get(text) ?? JSON.parse(text);
    }
    default:
      return new vscode.LanguageModelTextPart(kind.value?.text ?? "");
  }
}

function unknownParts(parts: readonly unknown[]): [string, unknown][] {
  return parts.flatMap((part): [string, unknown][] => {
    if (part instanceof vscode.LanguageModelToolResultPart) return unknownParts(part.content);
    const { kind } = toBlock(part);
    return kind?.case === "opaque" && kind.value.type === UNKNOWN ? [[kind.value.text!, part]] : [];
  });
}

function utf8Text(data: Uint8Array): string {
  return new TextDecoder().decode(data);
}
