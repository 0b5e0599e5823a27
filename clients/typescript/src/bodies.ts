/** Puts a request on the wire, and makes the fitted one from the reply. */

import { create, isMessage } from "@bufbuild/protobuf";
import { restoreBlobs } from "./blobs.js";
import type { Options } from "./channel.js";
import { InvalidArgument } from "./errors.js";
import * as pb from "./gen/ctxd/v1/message_pb.js";
import * as reports from "./gen/ctxd/v1/report_pb.js";
import { isPlain, parseJson, toJson } from "./json.js";

const DIALECTS = {
  anthropic: pb.Dialect.ANTHROPIC,
  "openai-chat": pb.Dialect.OPENAI_CHAT,
  "openai-responses": pb.Dialect.OPENAI_RESPONSES,
  gemini: pb.Dialect.GEMINI,
  "bedrock-converse": pb.Dialect.BEDROCK_CONVERSE,
};

export type Dialect = keyof typeof DIALECTS;

/** A provider's request as an object or as the bytes of its JSON, or a typed `Prompt`. */
export type Body = object;

export interface BodyOptions {
  /** Default: the one that the body names. */
  model?: string;
  /** Default: recognised from the body and the model. */
  dialect?: Dialect;
}

export interface FitOptions
  extends
    BodyOptions,
    Options<
      reports.FitOptions,
      | "window"
      | "budget"
      | "cache"
      | "economy"
      | "shortenUserText"
      | "exemptTools"
      | "readTools"
      | "writeTools"
      | "editTools"
    > {
  /** The tokens to hold back for the reply. Default: the request's own maximum. */
  maxOutput?: number;
  /** How the host marks who said what, besides the ways that ctxd knows. */
  conventions?: Partial<Omit<reports.Conventions, `$${string}`>>;
}

export interface Fitted<B> {
  /** What to send. It shares unchanged messages with the original, which is never modified. */
  body: B;
  tokens: number;
  /** The most tokens that it could have had. */
  budget: number;
  /** Every figure, with the `changes`, the `repairs` and the `accuracy` of `tokens`. */
  report: reports.Report;
  /** The turn's id, and the revision to append to. Zero without a conversation. */
  revision: number;
}

export function dialectNumber(dialect: Dialect | undefined): pb.Dialect {
  if (dialect === undefined) return pb.Dialect.UNSPECIFIED;
  if (Object.hasOwn(DIALECTS, dialect)) return DIALECTS[dialect];
  const problem = `The dialect must be one of ${Object.keys(DIALECTS).join(", ")}.`;
  throw new InvalidArgument("UNKNOWN_DIALECT", problem);
}

/**
 * The body with lists of its own. A reply names messages by their places, and the host may change
 * its history before the reply comes, or append both to it and to the fitted one.
 */
export function snapshot<B extends Body>(body: B): B {
  if (!body || !isPlain(body)) return body;
  const own = (value: unknown) => (Array.isArray(value) ? value.slice() : value);
  return Object.fromEntries(Object.entries(body).map(([key, value]) => [key, own(value)])) as B;
}

/** Whether it is a provider's request as a plain object, whose messages can be named by place. */
export function hasFields(body: Body): body is Record<string, unknown> {
  return !!body && isPlain(body) && !isMessage(body);
}

export function modelRequest(body: Body, options: BodyOptions) {
  const { model, dialect } = options;
  if (isMessage(body, pb.PromptSchema)) {
    return { model, form: { case: "prompt", value: body } } as const;
  }
  if (typeof body !== "object" || !body) {
    throw new InvalidArgument("MALFORMED_REQUEST", "The body must be an object, or bytes.");
  }
  const form = isMessage(body, pb.ContinuationSchema)
    ? ({ case: "continuation", value: body } as const)
    : ({ case: "body", value: body instanceof Uint8Array ? body : toJson(body) } as const);
  return { model, dialect: dialectNumber(dialect), form };
}

export function fitOptions(body: Body, options: FitOptions): reports.FitOptions {
  const acceptSplice = hasFields(body);
  const maxOutputTokens = options.maxOutput;
  return create(reports.FitOptionsSchema, { ...options, maxOutputTokens, acceptSplice });
}

export function fitted<B extends Body>(
  sent: B,
  reply: { fitted?: pb.FittedRequest; report?: reports.Report; revision?: number },
): Fitted<B> {
  const [body, report] = [fittedBody(sent, reply.fitted!) as B, reply.report!];
  const [tokens, budget] = [report.tokensAfter, report.budget?.tokens ?? 0];
  return { body, tokens, budget, report, revision: reply.revision ?? 0 };
}

function fittedBody(sent: Body, { form }: pb.FittedRequest): unknown {
  if (form.case === "body") {
    if (sent instanceof Uint8Array) return form.value;
    const body = parseJson(form.value);
    restoreBlobs(body, sent);
    return body;
  }
  if (form.case !== "splice") return form.value;
  const { unchanged, historyKey, order, entries, fields } = form.value;
  if (unchanged) return sent;
  const own = (sent as Record<string, unknown[]>)[historyKey]!;
  const written = parseJson(entries) as unknown[];
  const marked = fields.length ? (parseJson(fields) as object) : {};
  restoreBlobs({ ...marked, [historyKey]: written }, sent);
  const others = written.values();
  const history = order.map((at) => (at < 0 ? others.next().value : own[at]));
  return { ...sent, ...marked, [historyKey]: history };
}
