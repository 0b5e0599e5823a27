/** The errors of ctxd. A class stands for a gRPC status code, and `reason` names the cause. */

/** The root of every ctxd error. Its message says what is wrong and what to do. */
export class CtxdError extends Error {
  override readonly name = "CtxdError";
  /** The name of the gRPC status code. */
  readonly code: string = "INTERNAL";

  constructor(
    /** The stable name of the cause, such as "CONVERSATION_NOT_FOUND". */
    readonly reason: string,
    message: string,
    readonly details: Readonly<Record<string, string>> = {},
  ) {
    super(message);
  }
}

/** The request is wrong, and will stay wrong if it is sent again. */
export class InvalidArgument extends CtxdError {
  override readonly code = "INVALID_ARGUMENT";
}

/** The request names something that does not exist. */
export class NotFound extends CtxdError {
  override readonly code = "NOT_FOUND";
}

/** The request would replace something that exists. */
export class AlreadyExists extends CtxdError {
  override readonly code = "ALREADY_EXISTS";
}

/** The request is well formed, but the present state does not allow it. */
export class FailedPrecondition extends CtxdError {
  override readonly code = "FAILED_PRECONDITION";
}

/** Text that must stay is larger than the budget. `details` has `needed` and `budget`. */
export class CannotFit extends CtxdError {
  override readonly code = "OUT_OF_RANGE";
}

/** Another writer came first. */
export class Aborted extends CtxdError {
  override readonly code = "ABORTED";
}

/** The request is past a limit of size, storage or rate. */
export class ResourceExhausted extends CtxdError {
  override readonly code = "RESOURCE_EXHAUSTED";
}

/** The caller may not do this. */
export class PermissionDenied extends CtxdError {
  override readonly code = "PERMISSION_DENIED";
}

/** The token is missing or wrong. */
export class Unauthenticated extends CtxdError {
  override readonly code = "UNAUTHENTICATED";
}

/** The daemon, its database or a summariser cannot be reached. A retry may work. */
export class Unavailable extends CtxdError {
  override readonly code = "UNAVAILABLE";
}

/** The call took longer than its time-out. */
export class DeadlineExceeded extends CtxdError {
  override readonly code = "DEADLINE_EXCEEDED";
}

/** Stored data is damaged. */
export class DataLoss extends CtxdError {
  override readonly code = "DATA_LOSS";
}
