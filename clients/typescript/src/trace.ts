/** Looking back: where a phrase went, and what a past turn sent. */

import type { CallOptions, Options } from "./channel.js";
import { FileTracking } from "./files.js";
import * as pb from "./gen/ctxd/v1/trace_pb.js";

const rpc = pb.TraceService.method;

export class Tracing extends FileTracking {
  /** Each place where a phrase stands, whether the model sees it now, and when it left. */
  trace(phrase: string, options?: Options<pb.TracePhraseRequest, "offset" | "limit">) {
    const request = { ...options, conversationId: this.id, phrase };
    return this.channel.unary(rpc.tracePhrase, request, options);
  }

  /**
   * A past turn, with its `request` as it was sent. The first is 1, and the last -1.
   *
   * With `revision`, it is the turn that `prepare` gave that revision.
   */
  turn(
    number = -1,
    options: Options<pb.GetTurnRequest, "withRequest"> & { revision?: number } = {},
  ) {
    const { revision, withRequest = true } = options;
    const turn = revision
      ? ({ case: "revision", value: revision } as const)
      : ({ case: "number", value: number } as const);
    return this.channel.unary(rpc.getTurn, { conversationId: this.id, turn, withRequest }, options);
  }

  /** The refused turns, the undone cuts, and what `undo` and `redo` would do. */
  marks(options?: CallOptions) {
    return this.channel.unary(rpc.getMarks, { conversationId: this.id }, options);
  }

  /** One message as it was written, and as it is sent. `turn` is a past turn's revision. */
  message(key: string, options?: Options<pb.GetMessageRequest, "turn" | "maxCharacters">) {
    const request = { ...options, conversationId: this.id, key };
    return this.channel.unary(rpc.getMessage, request, options);
  }

  /** A stretch of a block's text as it was written, counted in Unicode code points. */
  readBlock(
    key: string,
    block: number,
    options?: Options<pb.ReadBlockRequest, "start" | "limit" | "turn">,
  ) {
    const request = { ...options, conversationId: this.id, key, block };
    return this.channel.unary(rpc.readBlock, request, options);
  }
}
