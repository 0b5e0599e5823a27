/** Turns a failed call into a ctxd error. */

import { BinaryReader } from "@bufbuild/protobuf/wire";
import { Code, ConnectError } from "@connectrpc/connect";
import * as errors from "./errors.js";

export const MAX_REQUEST_BYTES = 64 * 2 ** 20;

const CLASSES: Partial<Record<Code, typeof errors.CtxdError>> = {
  [Code.InvalidArgument]: errors.InvalidArgument,
  [Code.NotFound]: errors.NotFound,
  [Code.AlreadyExists]: errors.AlreadyExists,
  [Code.FailedPrecondition]: errors.FailedPrecondition,
  [Code.OutOfRange]: errors.CannotFit,
  [Code.Aborted]: errors.Aborted,
  [Code.ResourceExhausted]: errors.ResourceExhausted,
  [Code.PermissionDenied]: errors.PermissionDenied,
  [Code.Unauthenticated]: errors.Unauthenticated,
  [Code.Unavailable]: errors.Unavailable,
  [Code.DataLoss]: errors.DataLoss,
};

export function translate(thrown: unknown): errors.CtxdError {
  if (thrown instanceof errors.CtxdError) return thrown;
  const { code, rawMessage: message, details } = ConnectError.from(thrown);
  for (const detail of details) {
    if ("type" in detail && detail.type === "google.rpc.ErrorInfo") {
      const { reason, metadata } = readErrorInfo(detail.value);
      return new (CLASSES[code] ?? errors.CtxdError)(reason, message, metadata);
    }
  }
  // The daemon's own errors all have a reason. The rest come from gRPC or from the connection.
  if (code === Code.DeadlineExceeded) return tooSlow();
  if (code === Code.Unimplemented && !message.startsWith("protocol error")) return tooOld();
  if (code === Code.ResourceExhausted && message.includes("writeMaxBytes")) return tooLarge();
  if (message.startsWith("serialize binary")) return malformed(message);
  return new errors.Unavailable("UNREACHABLE", `Cannot reach the daemon: ${message}`);
}

export function malformed(cause: string): errors.CtxdError {
  return new errors.InvalidArgument("MALFORMED_REQUEST", `A field is wrong: ${cause}.`);
}

export function tooLarge(): errors.CtxdError {
  const problem = `The request is over the limit of ${MAX_REQUEST_BYTES >> 20} MiB. Send less.`;
  const limit = String(MAX_REQUEST_BYTES);
  return new errors.ResourceExhausted("REQUEST_TOO_LARGE", problem, { limit });
}

export function tooSlow(): errors.CtxdError {
  const problem = "The call took longer than its time-out. Send it again, or raise timeoutMs.";
  return new errors.DeadlineExceeded("DEADLINE_EXCEEDED", problem);
}

export function tooOld(): errors.CtxdError {
  const problem = "The daemon is older than this client. Upgrade ctxd, and run `ctxd stop`.";
  return new errors.FailedPrecondition("DAEMON_TOO_OLD", problem);
}

/** Every field of an ErrorInfo, and of an entry of its map, is a run of bytes. */
function readErrorInfo(data: Uint8Array) {
  const text = (bytes?: Uint8Array) => new TextDecoder().decode(bytes);
  const metadata: Record<string, string> = {};
  let reason = "";
  for (const [number, bytes] of fields(data)) {
    if (number === 1) reason = text(bytes);
    if (number === 3) {
      const entry = new Map(fields(bytes));
      metadata[text(entry.get(1))] = text(entry.get(2));
    }
  }
  return { reason, metadata };
}

function* fields(data: Uint8Array): Generator<[number, Uint8Array]> {
  const reader = new BinaryReader(data);
  while (reader.pos < reader.len) yield [reader.tag()[0], reader.bytes()];
}
