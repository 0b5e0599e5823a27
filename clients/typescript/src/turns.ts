/** A conversation's turns, usage, pins and history. */

import {
  type Body,
  type FitOptions,
  fitOptions,
  type Fitted,
  fitted,
  hasFields,
  modelRequest,
  snapshot,
} from "./bodies.js";
import { type CallOptions, type Channel, newRequestId, type Options } from "./channel.js";
import { textAndStatus } from "./failures.js";
import * as pb from "./gen/ctxd/v1/conversation_pb.js";
import { toJson } from "./json.js";
import { MAX_BODY_BYTES, piecesOf } from "./pieces.js";
import { compared, type SentHistory } from "./sent.js";

const rpc = pb.ConversationService.method;

export interface PrepareOptions
  extends FitOptions, Options<pb.PrepareRequest, "appendSince" | "endpoint"> {
  /** Whether to show the result and store nothing. */
  dryRun?: boolean;
}

/** A message, by its id or by its index. A negative index counts from the end. */
export function messageNamed(message: string | number) {
  return typeof message === "string"
    ? ({ case: "messageId", value: message } as const)
    : ({ case: "messageIndex", value: message } as const);
}

export class Turns {
  /** The last turn that this handle prepared. */
  #turn = 0;
  #sent: SentHistory | undefined;

  constructor(
    protected readonly channel: Channel,
    readonly id: string,
    readonly workspace?: string,
  ) {}

  /**
   * The request to send for this turn. Throws `CannotFit` if what must stay is too large.
   *
   * `body` holds the whole history; or, with `appendSince: fitted.revision`, only the messages that
   * came after that turn's.
   */
  async prepare<B extends Body>(body: B, options: PrepareOptions = {}): Promise<Fitted<B>> {
    [body, options] = [snapshot(body), { ...options }];
    const { appendSince, dryRun, endpoint } = options;
    const sending = hasFields(body) && !appendSince ? compared(body, this.#sent) : undefined;
    const requestId = sending || appendSince ? newRequestId() : "";
    const request = (form: Body, id = requestId) => ({
      conversationId: this.id,
      workspace: this.workspace,
      request: modelRequest(form, options),
      options: fitOptions(body, options),
      appendSince,
      validateOnly: dryRun,
      requestId: id,
      endpoint,
    });
    function* whole() {
      if (!sending) yield request(body);
      else for (const [form, id] of piecesOf(sending.frozen, requestId)) yield request(form, id);
    }
    // Pieces wait in the daemon's memory, so a restart between two of them means starting again.
    const series: Iterable<ReturnType<typeof request>>[] = [whole(), whole(), whole()];
    const rest = sending?.continuation;
    if (rest && rest.body.length <= MAX_BODY_BYTES) series.unshift([request(rest)]);
    const reply = await this.channel.continuing(rpc.prepare, series, options);
    const key = reply.historyKey;
    if (sending && key) this.#sent = { requestId, key, entries: sending.frozen[key] as unknown[] };
    if (!dryRun) this.#turn = reply.revision;
    return fitted(body, reply);
  }

  /** Makes a fork's handle name this one's last turn, which the fork has too. */
  protected passOn<T extends Turns>(fork: T): T {
    fork.#turn = this.#turn;
    return fork;
  }

  /**
   * Give the provider's count of the last prepared request, to anchor later counts: its whole
   * response, its usage object, or the number of input tokens with cached ones included.
   */
  async recordUsage(usage: object | number, options: Options<pb.RecordUsageRequest, "turn"> = {}) {
    const count: pb.RecordUsageRequest["usage"] =
      typeof usage === "number"
        ? { case: "inputTokens", value: usage }
        : { case: "usageJson", value: usage instanceof Uint8Array ? usage : toJson(usage) };
    const request = { conversationId: this.id, turn: options.turn ?? this.#turn, usage: count };
    return this.channel.unary(rpc.recordUsage, request, options);
  }

  /**
   * Give the provider's error for the last prepared request: what its SDK threw, a body or a text.
   * If the reply says `retry`, prepare again: the request will be smaller.
   */
  reportError(error: unknown, options: Options<pb.ReportErrorRequest, "status" | "turn"> = {}) {
    const turn = options.turn ?? this.#turn;
    const request = { conversationId: this.id, turn, ...textAndStatus(error, options.status) };
    return this.channel.unary(rpc.reportError, request, options);
  }

  /**
   * Keep a text, or a message by id or index, in every request. Returns the pin's id.
   *
   * A text with a `name` takes the place of the one that was pinned under that name.
   */
  async pin(
    what: string | { message: string | number },
    options?: Options<pb.PinRequest, "name">,
  ): Promise<string> {
    const subject =
      typeof what === "string"
        ? ({ case: "text", value: what } as const)
        : messageNamed(what.message);
    const request = { conversationId: this.id, subject, name: options?.name };
    return (await this.channel.unary(rpc.pin, request, options)).id;
  }

  /** Remove a pin, by its id, its name or its text. Returns whether there was one. */
  async unpin(pin: string, options?: CallOptions): Promise<boolean> {
    return (await this.channel.unary(rpc.unpin, { conversationId: this.id, pin }, options)).removed;
  }

  /** Go back to the plan before the last cut or condensation. */
  undo(options?: Options<pb.UndoRequest, "cut">) {
    const request = { ...options, conversationId: this.id, requestId: newRequestId() };
    return this.channel.unary(rpc.undo, request, options);
  }

  /** Take back the last undo. */
  redo(options?: Options<pb.RedoRequest, "cut">) {
    const request = { ...options, conversationId: this.id, requestId: newRequestId() };
    return this.channel.unary(rpc.redo, request, options);
  }

  /** Forget the limits and counts that were learned. Returns whether there were any. */
  async resetLearning(options?: CallOptions): Promise<boolean> {
    const request = { conversationId: this.id };
    return (await this.channel.unary(rpc.resetLearning, request, options)).wasReset;
  }

  /** The window as it is now, and the pins. */
  describe(options?: CallOptions) {
    return this.channel.unary(rpc.getConversation, { conversationId: this.id }, options);
  }

  /** A page of the full history, or with `window` of what the model sees. */
  history(
    options?: Options<
      pb.GetHistoryRequest,
      "window" | "offset" | "limit" | "maxCharacters" | "turn"
    >,
  ) {
    return this.channel.unary(rpc.getHistory, { ...options, conversationId: this.id }, options);
  }

  /** Erase the conversation. Returns whether there was one. */
  async delete(options?: CallOptions): Promise<boolean> {
    const request = { conversationId: this.id };
    return (await this.channel.unary(rpc.deleteConversation, request, options)).deleted;
  }
}
