/** A conversation's saved output, and the model's context tools. */

import type { CallOptions, Options } from "./channel.js";
import * as pb from "./gen/ctxd/v1/offload_pb.js";
import { utf8 } from "./json.js";
import { CONTEXT_TOOL } from "./tools.js";
import { messageNamed, Turns } from "./turns.js";

const rpc = pb.OffloadService.method;

const PIECE_BYTES = 2 ** 20;
// Up to this size, output goes in one call, which is sent again if the connection fails.
const WHOLE_BYTES = 8 * PIECE_BYTES;

export class Offloading extends Turns {
  /**
   * Save a tool's output if it is large. Give the model the reply's `text` either way.
   *
   * `id` is empty if it was not saved. If saving failed, `text` is truncated and `warning` says why.
   */
  async offload(
    output: string | Uint8Array | AsyncIterable<string | Uint8Array>,
    options?: Options<pb.OffloadRequest, "tool" | "description" | "kind" | "threshold">,
  ): Promise<pb.OffloadResponse> {
    const start = { ...options, conversationId: this.id };
    const data = typeof output === "string" ? utf8(output) : output;
    if (data instanceof Uint8Array && data.length <= WHOLE_BYTES) {
      return this.channel.unary(rpc.offload, { ...start, output: data }, options);
    }
    const source = pieces(data instanceof Uint8Array ? [data] : data);
    async function* requests(first: Uint8Array | undefined) {
      yield { start, data: first };
      for await (const piece of source) yield { data: piece };
      yield { last: true };
    }
    try {
      // A Node stream that fails before it is read would throw where nobody can catch it.
      const first = (await this.channel.wait(source.next(), options)).value ?? undefined;
      return (await this.channel.upload(rpc.upload, requests(first), options)).result!;
    } finally {
      void source.return();
    }
  }

  /** Show only a preview of a stored message, by id or index, from the next turn on. */
  offloadMessage(message: string | number, options?: CallOptions) {
    const request = { conversationId: this.id, message: messageNamed(message) };
    return this.channel.unary(rpc.offloadMessage, request, options);
  }

  /** Let another conversation read `ids` for good; or, with none, all there is so far. */
  async grant(to: string | Turns, options?: Options<pb.GrantRequest, "ids">): Promise<string[]> {
    const toConversationId = typeof to === "string" ? to : to.id;
    const request = { ...options, conversationId: this.id, toConversationId };
    return (await this.channel.unary(rpc.grant, request, options)).ids;
  }

  /** Saved output, and the history that has left the window. */
  listContext(options?: Options<pb.ListContextRequest, "kind" | "limit">) {
    return this.channel.unary(rpc.listContext, { ...options, conversationId: this.id }, options);
  }

  /** A page of the original bytes. Go on from `nextOffset` until `done`. */
  read(id: string, options?: Options<pb.ReadContextRequest, "offset" | "limit">) {
    return this.channel.unary(
      rpc.readContext,
      { ...options, conversationId: this.id, id },
      options,
    );
  }

  /** The last lines: by default, 200. */
  tail(id: string, options?: Options<pb.TailContextRequest, "lines">) {
    return this.channel.unary(
      rpc.tailContext,
      { ...options, conversationId: this.id, id },
      options,
    );
  }

  /** The lines that match an RE2 pattern. With no `id`, all on the current branch is searched. */
  grep(
    pattern: string,
    options?: Options<
      pb.GrepContextRequest,
      "id" | "maxResults" | "contextLines" | "caseSensitive"
    >,
  ) {
    const request = { ...options, conversationId: this.id, pattern };
    return this.channel.unary(rpc.grepContext, request, options);
  }

  /** The passages that best match some words. With no `id`, the whole branch is searched. */
  search(query: string, options?: Options<pb.SearchContextRequest, "id" | "maxResults">) {
    const request = { ...options, conversationId: this.id, query };
    return this.channel.unary(rpc.searchContext, request, options);
  }

  /** Whether a model's call is one for `callTool`. */
  isContextTool(name: string): boolean {
    return CONTEXT_TOOL.test(name);
  }

  /** The text to hand back for a model's call. If the call is wrong, it says what to do. */
  async callTool(name: string, input?: unknown, options?: CallOptions): Promise<string> {
    return (await this.toolResult(name, input, options)).text;
  }

  /** As `callTool`, with `isError`, and with the `image` if one was read. */
  async toolResult(name: string, input?: unknown, options?: CallOptions) {
    const text = typeof input === "string" ? input : JSON.stringify(input ?? {});
    const request = { conversationId: this.id, name, arguments: text };
    return this.channel.unary(rpc.callTool, request, options);
  }
}

async function* pieces(chunks: Uint8Array[] | AsyncIterable<string | Uint8Array>) {
  for await (const chunk of chunks) {
    const bytes = utf8(chunk);
    for (let at = 0; at < bytes.length; at += PIECE_BYTES)
      yield bytes.subarray(at, at + PIECE_BYTES);
  }
}
