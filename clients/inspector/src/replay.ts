/** Stores a request file as a conversation, turn by turn as its host would have sent it. */

import type { FitOptions } from "ctxd-client/browser";
import { CondenseService } from "ctxd-client/v1/condense";
import { ctx } from "./daemon.js";

export const FILE_PREFIX = "file:";

const MAX_BYTES = 64 * 2 ** 20;
const MOST_TURNS = 150;
const HISTORY_KEYS = ["messages", "input", "contents"];
// By their numbers in the contract.
const DIALECTS = [
  undefined,
  "anthropic",
  "openai-chat",
  "openai-responses",
  "gemini",
  "bedrock-converse",
] as const;

type Entry = { role?: string; type?: string; parts?: unknown; content?: string | Entry[] } | null;
type Body = Record<string, unknown>;

/** Returns the new conversation's id. Nothing stays stored if it fails. */
export async function replay(file: File, options: FitOptions, onProgress: (done: number) => void) {
  const body = await bodyOf(file);
  const dialect = DIALECTS[(await ctx.count(body, options)).dialect];
  const suffix = crypto.randomUUID().slice(0, 6);
  const id = `${FILE_PREFIX}${file.name.slice(0, 100).replace(/[\p{C}\s]/gu, "_")}:${suffix}`;
  const chat = ctx.conversation(id);
  // A model that summarises in the background would be asked, and paid, at every cut.
  const { defaultName } = await ctx.service(CondenseService).listSummarisers({});
  const turns = turnsOf(body, defaultName === "built-in" ? MOST_TURNS : 1);
  try {
    let appendSince = 0;
    for (const [done, turn] of turns.entries()) {
      onProgress(done / turns.length);
      appendSince = (await chat.prepare(turn, { ...options, dialect, appendSince })).revision;
    }
  } catch (error) {
    await chat.delete();
    throw error;
  }
  return id;
}

async function bodyOf(file: File): Promise<Body> {
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is over the limit of 64 MiB.`);
  const text = await file.text();
  let value: unknown;
  try {
    value = /\.(jsonl|ndjson)$/i.test(file.name) ? jsonLines(text) : JSON.parse(text);
  } catch (error) {
    const problem = `${file.name} is not valid JSON in UTF-8: ${(error as Error).message}`;
    throw new Error(problem, { cause: error });
  }
  if (!Array.isArray(value)) return value as Body;
  return { [historyKey(value as Entry[])]: value };
}

function historyKey(entries: Entry[]): string {
  if (entries.some((entry) => entry?.parts)) return "contents";
  const parts = entries.flatMap((entry) => (Array.isArray(entry?.content) ? entry.content : []));
  const types = [...entries, ...parts].map((item) => String(item?.type));
  const has = (pattern: RegExp) => types.some((type) => pattern.test(type));
  const isResponses = has(/^input_|(message|reasoning|_call|_output)$/);
  return isResponses && !has(/^(text|tool_use|tool_result)$/) ? "input" : "messages";
}

/** A message on each line; or one line with a whole request, or with a list of messages. */
function jsonLines(text: string): unknown {
  const lines = text.split("\n").filter((line) => line.trim());
  const values = lines.map((line) => JSON.parse(line) as Body | null);
  const [first] = values;
  const isWhole = Array.isArray(first) || HISTORY_KEYS.some((key) => first?.[key] !== undefined);
  return values.length === 1 && isWhole ? first : values;
}

/** Each holds what was appended since the one before. A turn ends where the model speaks. */
function turnsOf(body: Body, most: number): Body[] {
  const key = HISTORY_KEYS.find((name) => Array.isArray(body[name]));
  if (!key) return [body];
  const entries = body[key] as Entry[];
  const opening = entries.findIndex((entry) => entry?.role === "user");
  const all = [...entries.keys()].filter(
    (at) => at > Math.max(opening, 0) && isModels(entries[at]) && !isModels(entries[at - 1]),
  );
  const stride = Math.ceil((all.length + 1) / most);
  const ends = [...all.filter((_, turn) => (turn + 1) % stride === 0), entries.length];
  return ends.map((end, turn) => ({ ...body, [key]: entries.slice(ends[turn - 1], end) }));
}

function isModels(entry: Entry | undefined): boolean {
  return /^(assistant|model|reasoning|.*_call)$/.test(entry?.role ?? entry?.type ?? "");
}
