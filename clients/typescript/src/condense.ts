/** What stored and stateless condensations share. */

import { create } from "@bufbuild/protobuf";
import type { Options } from "./channel.js";
import { InvalidArgument } from "./errors.js";
import * as pb from "./gen/ctxd/v1/condense_pb.js";

export interface CondenseOptions extends Options<
  pb.CondenseOptions,
  "summariser" | "focus" | "noFallback" | "fresh" | "prompt" | "hostWindow"
> {
  /** How many of the newest messages to keep. */
  keepLast?: number;
  /** The first message to keep, by its id or its index. */
  before?: string | number;
}

export type AnswerOptions = Options<
  pb.AnswerPromptRequest,
  "cutShort" | "inputTokens" | "outputTokens"
>;

export function condenseOptions(options: CondenseOptions): pb.CondenseOptions {
  return create(pb.CondenseOptionsSchema, { ...options, extent: extent(options) });
}

function extent({ keepLast, before }: CondenseOptions): pb.CondenseOptions["extent"] | undefined {
  if (before === undefined) {
    return keepLast === undefined ? undefined : { case: "keepLast", value: keepLast };
  }
  if (keepLast !== undefined) {
    throw new InvalidArgument("INVALID_NUMBER", "Give keepLast or before, not both.");
  }
  return typeof before === "string"
    ? { case: "beforeMessageId", value: before }
    : { case: "beforeMessageIndex", value: before };
}

export async function* events(
  replies: AsyncIterable<{ event?: pb.CondenseEvent }>,
): AsyncGenerator<pb.CondenseEvent, void> {
  for await (const { event } of replies) yield event!;
}
