/** Turns a failed call into a ctxd error. */

import { Code, ConnectError } from "@connectrpc/connect";
import * as errors from "./errors.js";
import { ErrorInfoSchema } from "./gen/google/rpc/error_details_pb.js";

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
  const failure = ConnectError.from(thrown);
  const { code, rawMessage: message } = failure;
  const [info] = failure.findDetails(ErrorInfoSchema);
  if (info) return new (CLASSES[code] ?? errors.CtxdError)(info.reason, message, info.metadata);
  // The daemon's own errors all have a reason. The rest come from gRPC or from the connection.
  if (code === Code.DeadlineExceeded) return tooSlow();
  if (code === Code.Unimplemented && !message.startsWith("protocol error")) return tooOld();
  if (code === Code.ResourceExhausted && message.includes("writeMaxBytes")) return tooLarge();
  if (message.startsWith("serialize binary")) return malformed(message);
  return new errors.Unavailable("UNREACHABLE", `Cannot reach the daemon: ${message}`);
}

function malformed(cause: string): errors.CtxdError {
  return new errors.InvalidArgument("MALFORMED_REQUEST", `A field is wrong: ${cause}.`);
}

function tooLarge(): errors.CtxdError {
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
