import { type CallOptions, newRequestId, type Options } from "./channel.js";
import { type AnswerOptions, type CondenseOptions, condenseOptions, events } from "./condense.js";
import * as pb from "./gen/ctxd/v1/condense_pb.js";
import { ConversationService } from "./gen/ctxd/v1/conversation_pb.js";
import { HousekeepingService, type RedactRequest } from "./gen/ctxd/v1/housekeeping_pb.js";
import { type FollowRulesRequest, RulesService } from "./gen/ctxd/v1/rules_pb.js";
import { Tracing } from "./trace.js";
import { messageNamed } from "./turns.js";

const rpc = pb.CondenseService.method;

type Named = Options<pb.WatchCondensationRequest, "name">;

/** A handle on a stored conversation. The first call that writes to it creates it. */
export class Conversation extends Tracing {
  /** Copy the conversation, and return a handle on the copy. */
  async fork(newId: string, options?: CallOptions): Promise<Conversation> {
    const request = {
      conversationId: this.id,
      newConversationId: newId,
      requestId: newRequestId(),
    };
    const fork = this.passOn(new Conversation(this.channel, newId, this.workspace));
    await this.channel.unary(ConversationService.method.fork, request, options);
    return fork;
  }

  /** Have every request carry the workspace's rules as they stand then. */
  followRules(enabled = true, options?: Options<FollowRulesRequest, "maxTokens">) {
    const request = { ...options, conversationId: this.id, workspace: this.workspace, enabled };
    return this.channel.unary(RulesService.method.followRules, request, options);
  }

  /**
   * Erase a message, by id or index, and all that was derived from it. There is no undo.
   *
   * It also goes from the forks and grantees that share it, unless `onlyHere`.
   */
  redact(message: string | number, options?: Options<RedactRequest, "onlyHere">) {
    const request = { ...options, conversationId: this.id, message: messageNamed(message) };
    return this.channel.unary(HousekeepingService.method.redact, request, options);
  }

  /**
   * Replace old steps with a summary. It starts when the first event is asked for.
   *
   * An event's `text` is the next piece of the summary, or "". The last event has the `result`.
   * Leaving the loop does not stop the condensation: `cancelCondensation` does.
   */
  condense(options: CondenseOptions & { name?: string; dryRun?: boolean } = {}) {
    const request = {
      conversationId: this.id,
      options: condenseOptions(options),
      // With a name, a call that is sent twice follows the condensation that it started.
      name: options.name || newRequestId(),
      validateOnly: options.dryRun,
    };
    return events(this.channel.stream(rpc.condense, request, options));
  }

  /** The events of a condensation from its start. By default, of the newest. */
  watchCondensation(options?: Named) {
    const request = { ...options, conversationId: this.id };
    return events(this.channel.stream(rpc.watchCondensation, request, options));
  }

  /** Wait until none is running, by default for up to 100 seconds. Returns the newest. */
  async waitForCondensation(options?: Options<pb.WaitForCondensationRequest, "timeoutSeconds">) {
    const request = { ...options, conversationId: this.id };
    return (await this.channel.unary(rpc.waitForCondensation, request, options)).condensation;
  }

  /** Stop a condensation, by default the newest. Returns how it ended. */
  async cancelCondensation(options?: Named): Promise<pb.Condensation> {
    const request = { ...options, conversationId: this.id };
    return (await this.channel.unary(rpc.cancelCondensation, request, options)).condensation!;
  }

  /** Give what your own model wrote for an event's `prompt`, or "" if it failed. */
  async answerPrompt({ name, prompt }: pb.CondenseEvent, text: string, options?: AnswerOptions) {
    const request = { ...options, conversationId: this.id, name, number: prompt?.number, text };
    await this.channel.unary(rpc.answerPrompt, request, options);
  }

  /** A page of the messages that a summary stands for. By default, the window's summary. */
  expandSummary(
    options?: Options<pb.ExpandSummaryRequest, "reference" | "offset" | "limit" | "maxCharacters">,
  ) {
    return this.channel.unary(rpc.expandSummary, { ...options, conversationId: this.id }, options);
  }

  /** Every revision after the given one, as it happens: turns, cuts and condensations. */
  watch(options?: Options<pb.WatchConversationRequest, "afterRevision" | "replayOnly">) {
    const request = { ...options, conversationId: this.id };
    return this.channel.stream(rpc.watchConversation, request, options);
  }
}
