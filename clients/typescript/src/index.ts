/** All that runs anywhere. Each generated file is also importable, as "ctxd-client/v1/NAME". */

export type { Body, BodyOptions, Dialect, FitOptions, Fitted } from "./bodies.js";
export type { CallOptions, Connection, Dial } from "./channel.js";
export { type BaseUrlOptions, CoreClient, type TruncateOptions } from "./client.js";
export type { CondenseOptions } from "./condense.js";
export type { Conversation } from "./conversation.js";
export * from "./errors.js";
export type { FileChange, FileState } from "./files.js";
export { CondensationState, type CondenseEvent } from "./gen/ctxd/v1/condense_pb.js";
export { Accuracy, type Report } from "./gen/ctxd/v1/report_pb.js";
export { Fidelity, Sight } from "./gen/ctxd/v1/trace_pb.js";
export type { ContextTool } from "./tools.js";
export type { PrepareOptions } from "./turns.js";
export type { Edit } from "./workspace.js";
