/** What a handle has sent, so that its next turn can leave that out. */

import { create } from "@bufbuild/protobuf";
import { ContinuationSchema } from "./gen/ctxd/v1/message_pb.js";
import { isPlain, refusingNonJson, toJson } from "./json.js";

type Fields = Record<string, unknown>;

/** The history of a turn, which the daemon has too. */
export interface SentHistory {
  requestId: string;
  key: string;
  entries: readonly unknown[];
}

/**
 * A copy of a body that nothing the host does later can change, and its continuation, if its history
 * opens as the last one did. Copies share their strings, which then compare by address: so a
 * history's text is not read again, while an edit in place is still noticed.
 */
export function compared(body: Fields, last: SentHistory | undefined) {
  return refusingNonJson(() => {
    const entries = last && plain(body[last.key]);
    if (!last || !Array.isArray(entries)) return { frozen: copy(body) as Fields };
    const most = Math.min(entries.length, last.entries.length);
    let kept = 0;
    while (kept < most && same(entries[kept], last.entries[kept])) kept++;
    const rest = copy({ ...body, [last.key]: entries.slice(kept) }) as Fields;
    if (!kept) return { frozen: rest };
    const history = last.entries.slice(0, kept).concat(rest[last.key]);
    const continuation = create(ContinuationSchema, {
      requestId: last.requestId,
      kept,
      body: toJson(rest),
    });
    return { frozen: { ...rest, [last.key]: history }, continuation };
  });
}

function copy(given: unknown): unknown {
  if (given instanceof Uint8Array) return new Uint8Array(given);
  const value = plain(given);
  if (!isObject(value)) return value;
  if (Array.isArray(value)) return value.map(copy);
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, copy(field)]));
}

/** It minds the order of keys, which the model sees. */
function same(given: unknown, copied: unknown): boolean {
  if (given instanceof Uint8Array) return copied instanceof Uint8Array && sameBytes(given, copied);
  const value = plain(given);
  if (!isObject(value) || !isObject(copied)) return Object.is(value, copied);
  if (Array.isArray(value) || Array.isArray(copied)) {
    if (!Array.isArray(value) || !Array.isArray(copied)) return false;
    // `every` would skip the holes of a sparse list.
    return value.length === copied.length && value.findIndex((v, at) => !same(v, copied[at])) < 0;
  }
  const keys = Object.keys(copied);
  let at = 0;
  for (const key in value) if (key !== keys[at++] || !same(value[key], copied[key])) return false;
  return at === keys.length;
}

function sameBytes(given: Uint8Array, copied: Uint8Array): boolean {
  let at = 0;
  while (at < given.length && given[at] === copied[at]) at++;
  return at === given.length && at === copied.length;
}

/** An instance of a class stands for its JSON, which cannot be told from its fields. */
function plain(value: unknown): unknown {
  if (!isObject(value) || (Array.isArray(value) ? !("toJSON" in value) : isPlain(value))) {
    return value;
  }
  return (JSON.parse(JSON.stringify({ value })) as Fields).value;
}

function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null;
}
