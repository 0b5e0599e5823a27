/** Stores a saved conversation's file as a conversation, turn by turn as its host would have sent it. */

import type { FitOptions } from "ctxd-client/browser";
import { CondenseService } from "ctxd-client/v1/condense";
import { LogService, type ReadLogResponse } from "ctxd-client/v1/log";
import { ctx } from "./daemon.js";

export const FILE_PREFIX = "file:";
// A replay has this name until it is whole, so that an interrupted one cannot pass for its file.
export const UNFINISHED_PREFIX = "unfinished:";

const MAX_BYTES = 64 * 2 ** 20;
const MOST_TURNS = 150;
// By their numbers in the contract.
const DIALECTS = [
  undefined,
  "anthropic",
  "openai-chat",
  "openai-responses",
  "gemini",
  "bedrock-converse",
] as const;

let running = "";

export const isBeingReplayed = (id: string) => id === running;

type Body = Record<string, unknown>;

/** Gives the new conversation's id, and what the reader left out. Nothing stays if it fails. */
export async function replay(file: File, options: FitOptions, onProgress: (done: number) => void) {
  const log = await read(file, options.model);
  const dialect = DIALECTS[log.dialect];
  const suffix = crypto.randomUUID().slice(0, 6);
  const name = `${file.name.slice(0, 100).replace(/[\p{C}\s]/gu, "_")}:${suffix}`;
  const id = FILE_PREFIX + name;
  const chat = ctx.conversation((running = UNFINISHED_PREFIX + name));
  // A model that summarises in the background would be asked, and paid, at every cut.
  const { defaultName } = await ctx.service(CondenseService).listSummarisers({});
  const turns = turnsOf(log, defaultName === "built-in" ? MOST_TURNS : 1);
  try {
    let appendSince = 0;
    for (const [done, turn] of turns.entries()) {
      onProgress(done / turns.length);
      appendSince = (await chat.prepare(turn, { ...options, dialect, appendSince })).revision;
    }
    await chat.fork(id);
  } finally {
    await chat.delete();
  }
  return { id, notes: log.notes };
}

async function read(file: File, model = "") {
  if (file.size > MAX_BYTES) throw new Error(`${file.name} is over the limit of 64 MiB.`);
  const data = new Uint8Array(await file.arrayBuffer());
  return ctx.service(LogService).readLog({ file: { name: file.name, data, model } });
}

/** Each holds what was appended since the one before. */
function turnsOf({ body: bytes, historyKey, turns }: ReadLogResponse, most: number): Body[] {
  const body = JSON.parse(new TextDecoder().decode(bytes)) as Body;
  if (!historyKey) return [body];
  const entries = body[historyKey] as unknown[];
  const all = turns.map((turn) => turn.messages).filter((end) => end < entries.length);
  const stride = Math.ceil((all.length + 1) / most);
  const ends = [...all.filter((_, turn) => (turn + 1) % stride === 0), entries.length];
  return ends.map((end, turn) => ({ ...body, [historyKey]: entries.slice(ends[turn - 1], end) }));
}
