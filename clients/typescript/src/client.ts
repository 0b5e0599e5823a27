import type { DescService } from "@bufbuild/protobuf";
import type { Client as ServiceClient } from "@connectrpc/connect";
import * as bodies from "./bodies.js";
import { type CallOptions, Channel, type Dial, type Options } from "./channel.js";
import { type AnswerOptions, type CondenseOptions, condenseOptions, events } from "./condense.js";
import { Conversation } from "./conversation.js";
import { InvalidArgument } from "./errors.js";
import { textAndStatus } from "./failures.js";
import { type CondenseEvent, CondenseService } from "./gen/ctxd/v1/condense_pb.js";
import {
  ConversationService,
  type ListConversationsRequest,
} from "./gen/ctxd/v1/conversation_pb.js";
import { DaemonService } from "./gen/ctxd/v1/daemon_pb.js";
import { HousekeepingService } from "./gen/ctxd/v1/housekeeping_pb.js";
import { type ListModelsRequest, ModelService } from "./gen/ctxd/v1/model_pb.js";
import { OffloadService } from "./gen/ctxd/v1/offload_pb.js";
import { type ListBaseUrlsRequest, ProxyService } from "./gen/ctxd/v1/proxy_pb.js";
import { TextService, type TruncateTextRequest } from "./gen/ctxd/v1/text_pb.js";
import { TokenService } from "./gen/ctxd/v1/token_pb.js";
import { type TruncateRequest, TruncationService } from "./gen/ctxd/v1/truncation_pb.js";
import { parseJson, utf8 } from "./json.js";
import type { ContextTool } from "./tools.js";
import { WorkspaceCalls } from "./workspace.js";

type ForModel = CallOptions & { model?: string };

export interface TruncateOptions extends bodies.FitOptions {
  /** The share of the messages after the task to hide, from 0 to 1, even if they fit. */
  dropFraction?: number;
  /** How many of the newest messages to keep, whether or not more would fit. */
  keepLast?: number;
}

export interface BaseUrlOptions extends Omit<bodies.FitOptions, "dialect"> {
  /** The conversation of every request. Default: it is found from each request's history. */
  conversation?: string;
  /** The folder that the conversations' files are in. */
  workspace?: string;
  /** A name under which several base URLs can be listed. */
  group?: string;
  /** An on-demand daemon stays up while this process lives. With 0, until the URL is revoked. */
  ownerPid?: number;
}

/** A client over any Connect transport. It uses nothing of Node's. */
export class CoreClient extends WorkspaceCalls {
  constructor(dial: Dial, timeoutMs?: number) {
    super(new Channel(dial, timeoutMs));
  }

  /** `workspace` is the folder that the conversation's file paths are relative to. */
  conversation(id: string, options: { workspace?: string } = {}): Conversation {
    return new Conversation(this.channel, id, this.root(options.workspace));
  }

  /** The generated client of any service, with this one's errors, retries and cancellation. */
  service<S extends DescService>(service: S): ServiceClient<S> {
    return this.channel.service(service);
  }

  /** Count a text with no message framing. With no model, the count is an estimate. */
  countText(text: string, options?: ForModel) {
    return this.channel.unary(TokenService.method.countText, { ...options, text }, options);
  }

  /** Count many texts in one call. */
  countBatch(texts: Iterable<string>, options?: ForModel) {
    const request = { ...options, texts: [...texts] };
    return this.channel.unary(TokenService.method.countBatch, request, options);
  }

  /** Count a whole request as its provider does. */
  async count(body: bodies.Body, options: bodies.BodyOptions & CallOptions = {}) {
    const request = bodies.modelRequest(body, options);
    return this.channel.unary(TokenService.method.count, { request }, options);
  }

  /** A model's limits, however a host spells it. See `isGuess` for an unknown one. */
  limits(model: string, options?: CallOptions) {
    return this.channel.unary(ModelService.method.getLimits, { model }, options);
  }

  /** The models whose names hold all the words of `query`. */
  models(query = "", options?: Options<ListModelsRequest, "limit">) {
    return this.channel.unary(ModelService.method.listModels, { ...options, query }, options);
  }

  /** How many input tokens a request to a model may have, under the size policy. */
  async budget(model = "", options?: CallOptions & { window?: number; maxOutput?: number }) {
    const request = { model, window: options?.window, maxOutputTokens: options?.maxOutput };
    return (await this.channel.unary(ModelService.method.getBudget, request, options)).budget!;
  }

  /** Whether a provider's error is an overflow. Takes what its SDK threw, a body or a text. */
  classifyError(error: unknown, options?: CallOptions & { status?: number }) {
    const request = textAndStatus(error, options?.status);
    return this.channel.unary(ModelService.method.classifyError, request, options);
  }

  /**
   * Repair a request and cut as little as will make it fit. Nothing is stored.
   *
   * For an agent's loop use `conversation(id).prepare`, which keeps the prompt cache warm and lets
   * what was cut be read back.
   */
  async fit<B extends bodies.Body>(
    body: B,
    options: TruncateOptions = {},
  ): Promise<bodies.Fitted<B>> {
    body = bodies.snapshot(body);
    const request = {
      request: bodies.modelRequest(body, options),
      options: bodies.fitOptions(body, options),
      strategy: strategy(options),
    };
    const reply = await this.channel.unary(TruncationService.method.truncate, request, options);
    return bodies.fitted(body, reply);
  }

  /** Keep the newest lines that fit: by default, 500 lines and 4,000 tokens in all. */
  truncateText(
    text: string,
    options?: CallOptions & Partial<Omit<TruncateTextRequest, "text" | `$${string}`>>,
  ) {
    return this.channel.unary(TextService.method.truncateText, { ...options, text }, options);
  }

  /**
   * Condense a request, and store nothing. Leaving the loop cancels it.
   *
   * The last event has the request to send as `body`, and a `checkpoint` that spares the next call
   * from reading it all again.
   */
  async *condense<B extends bodies.Body>(
    body: B,
    options: bodies.FitOptions & CondenseOptions & { checkpoint?: Uint8Array } = {},
  ): AsyncGenerator<CondenseEvent & { body?: B }, void> {
    body = bodies.snapshot(body);
    const request = {
      request: bodies.modelRequest(body, options),
      fitOptions: bodies.fitOptions(body, options),
      options: condenseOptions(options),
      checkpoint: options.checkpoint,
    };
    const replies = this.channel.stream(CondenseService.method.condenseStateless, request, options);
    for await (const event of events(replies)) {
      yield event.fitted ? { ...event, body: bodies.fitted(body, event).body } : event;
    }
  }

  /** As on a conversation, for an event of this client's own `condense`. */
  answerPrompt(event: CondenseEvent, text: string, options?: AnswerOptions): Promise<void> {
    return this.conversation("").answerPrompt(event, text, options);
  }

  /** The names that a condensation's `summariser` takes, and the default. */
  summarisers(options?: CallOptions) {
    return this.channel.unary(CondenseService.method.listSummarisers, {}, options);
  }

  /** What to append to a request's `tools`. */
  async contextTools<D extends bodies.Dialect>(dialect: D, options?: CallOptions) {
    const request = { dialect: bodies.dialectNumber(dialect) };
    const reply = await this.channel.unary(OffloadService.method.getContextTools, request, options);
    return parseJson(utf8(reply.toolsJson)) as ContextTool[D][];
  }

  /** Text for the system prompt, which tells the model when to use the context tools. */
  async contextGuidance(options?: CallOptions): Promise<string> {
    return (await this.channel.unary(OffloadService.method.getContextTools, {}, options)).guidance;
  }

  /** A page of the stored conversations, by id; or of a workspace's, the newest first. */
  conversations(
    options: Options<ListConversationsRequest, "pageSize" | "pageToken" | "workspace"> = {},
  ) {
    const request = { ...options, workspace: this.root(options.workspace) };
    return this.channel.unary(ConversationService.method.listConversations, request, options);
  }

  /**
   * Erase a text wherever it stands, or from the conversation `onlyIn`. There is no undo.
   *
   * It is masked in later requests too, until `allowText`.
   */
  eraseText(text: string, options: CallOptions & { onlyIn?: string } = {}) {
    const message = { case: "text", value: text } as const;
    const request = { message, conversationId: options.onlyIn, onlyHere: !!options.onlyIn };
    return this.channel.unary(HousekeepingService.method.redact, request, options);
  }

  /** Stop masking a text that was erased by mistake. */
  allowText(text: string, options?: CallOptions) {
    const message = { case: "allowedText", value: text } as const;
    return this.channel.unary(HousekeepingService.method.redact, { message }, options);
  }

  /** What to give an SDK in the place of `upstream`, the base URL that it would have had. */
  async baseUrl(upstream: string, options: BaseUrlOptions = {}): Promise<string> {
    const request = {
      ...options,
      upstream,
      options: bodies.fitOptions(new Uint8Array(), options),
      conversationId: options.conversation,
      workspace: this.root(options.workspace),
    };
    const reply = await this.channel.unary(ProxyService.method.createBaseUrl, request, options);
    return reply.baseUrl!.url;
  }

  /** A page of the base URLs. For a `group`, it has their conversations too. */
  baseUrls(options: Options<ListBaseUrlsRequest, "group" | "pageSize" | "pageToken"> = {}) {
    return this.channel.unary(ProxyService.method.listBaseUrls, options, options);
  }

  /** Make a base URL, given whole or by its id, stop working. Returns whether there was one. */
  async revokeBaseUrl(baseUrl: string, options?: CallOptions): Promise<boolean> {
    const reply = await this.channel.unary(ProxyService.method.revokeBaseUrl, { baseUrl }, options);
    return reply.revoked;
  }

  /** The daemon's version and limits. */
  status(options?: CallOptions) {
    return this.channel.unary(DaemonService.method.getStatus, {}, options);
  }

  /** Ask the daemon to stop once its calls have ended. A call after that starts it again. */
  async stop(options?: CallOptions): Promise<void> {
    await this.channel.unary(DaemonService.method.stop, {}, options);
  }

  /** End the connection, and abort the calls on it. The daemon goes on. */
  close(): void {
    this.channel.close();
  }
}

function strategy(options: TruncateOptions): TruncateRequest["strategy"] {
  const { dropFraction, keepLast } = options;
  if (keepLast === undefined) return { case: "dropFraction", value: dropFraction ?? 0 };
  if (dropFraction === undefined) return { case: "keepLast", value: keepLast };
  throw new InvalidArgument("INVALID_NUMBER", "Give dropFraction or keepLast, not both.");
}
