/** Splits a body that is too large for one request into continuations. */

import { create } from "@bufbuild/protobuf";
import { newRequestId } from "./channel.js";
import { type Continuation, ContinuationSchema } from "./gen/ctxd/v1/message_pb.js";
import { toJson } from "./json.js";
import { MAX_REQUEST_BYTES } from "./status.js";

const HISTORY_KEYS = ["messages", "input", "contents"];
const PIECE_BYTES = MAX_REQUEST_BYTES / 4;
/** The limit on a request, less room for its options. */
export const MAX_BODY_BYTES = MAX_REQUEST_BYTES - 2 ** 20;

/** The body whole or, if it is too large, its pieces. Each has the id of its request. */
export function* piecesOf(
  body: Record<string, unknown>,
  lastId: string,
): Generator<[form: Uint8Array | Continuation, id: string], void> {
  const key = HISTORY_KEYS.find((key) => Array.isArray(body[key]));
  const whole = toJson(body);
  if (!key || whole.length <= MAX_BODY_BYTES) {
    yield [whole, lastId];
    return;
  }
  const entries = body[key] as unknown[];
  const sizes = entries.map((entry) => toJson(entry).length);
  let [start, requestId] = [0, ""];
  do {
    let [stop, size] = [start + 1, sizes[start]!];
    while (stop < sizes.length && (size += sizes[stop]!) <= PIECE_BYTES) stop++;
    const more = stop < entries.length;
    const part = toJson({ ...body, [key]: entries.slice(start, stop) });
    const piece = create(ContinuationSchema, { requestId, kept: start, body: part, more });
    [start, requestId] = [stop, more ? newRequestId() : lastId];
    yield [piece, requestId];
  } while (start < entries.length);
}
