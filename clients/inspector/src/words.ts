/** How numbers and the daemon's enums are put to the user. */

import { RevisionKind } from "ctxd-client/v1/condense";
import { BlockKind, type HistoryMessage, Standing } from "ctxd-client/v1/conversation";
import { Origin, Role } from "ctxd-client/v1/message";
import { ChangeKind } from "ctxd-client/v1/report";
import type { Moment } from "ctxd-client/v1/trace";

const NUMBERS = new Intl.NumberFormat("en");

export const number = (value: number) => NUMBERS.format(value);

const DOLLARS = new Intl.NumberFormat("en", {
  style: "currency",
  currency: "USD",
  maximumFractionDigits: 4,
});

export const dollars = (value?: number) =>
  value === undefined ? "unknown" : DOLLARS.format(value);

export const plural = (count: number, noun: string) =>
  `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const time = (seconds: number) => (seconds ? new Date(seconds * 1000).toLocaleString() : "");

/** The name of an enum's value: TOOL_CALL is "tool call". */
export const named = (names: Record<number, string>, value: number) =>
  (names[value] ?? "unknown").toLowerCase().replaceAll("_", " ");

const STANDINGS: Partial<Record<Standing, string>> = {
  [Standing.KEPT]: "It is sent word for word.",
  [Standing.ALTERED]: "A repair changed it, so that the provider takes the request.",
  [Standing.DROPPED]: "It is not sent: a repair dropped it, or the host left it out.",
  [Standing.COMPACTED]: "It is sent, but the provider reads its own summary instead.",
  [Standing.PINNED]: "It is pinned, so no cut takes it.",
  [Standing.RETURNING]: "It is pinned, so the next turn brings it back.",
  [Standing.HIDDEN]: "Its step was old at a cut or a condensation. A summary stands for it.",
  [Standing.SUMMARISED]: "Its step was condensed. A model's summary stands for it.",
  [Standing.REDACTED]: "It was erased.",
  [Standing.ADDED]: "ctxd added it: a pin, a notice or a repair.",
  [Standing.RECORD]: "It stands for the steps that have left the window.",
};

const CHANGES: Partial<Record<ChangeKind, [brief: string, sentence: string]>> = {
  [ChangeKind.OFFLOADED]: ["too large", "It was too large, so a preview stands for it."],
  [ChangeKind.SUPERSEDED]: ["outdated", "A later read or change of the file outdated it."],
  [ChangeKind.STUBBED]: ["old", "It was old at a cut, so a stub stands for it."],
  [ChangeKind.HIDDEN]: ["in part", "Its step was old, and was hidden behind the record."],
  [ChangeKind.SHORTENED]: ["shortened", "It was shortened: nothing else was left to cut."],
  [ChangeKind.REASONING_REMOVED]: [
    "no reasoning",
    "Its reasoning was removed: it was old, or its signature no longer held.",
  ],
  [ChangeKind.RECALL_DROPPED]: ["dropped", "It had been recalled, and a cut dropped that again."],
};

function changeOf({ standing, blocks }: HistoryMessage) {
  const changes = blocks.map((block) => CHANGES[block.change]);
  const isCut = [Standing.STUBBED, Standing.ALTERED, Standing.DROPPED].includes(standing);
  const isHostsGap =
    standing === Standing.DROPPED && blocks.some((b) => b.change === ChangeKind.HIDDEN);
  return isCut && !isHostsGap ? changes.find(Boolean) : undefined;
}

export function standingOf(message: HistoryMessage): string {
  if (message.quoted) return "quoted in the record";
  if (message.standing === Standing.RETURNING) return "pinned: back next turn";
  const word = message.standing === Standing.RECORD ? "summary" : named(Standing, message.standing);
  const change = changeOf(message);
  return change ? `${word}: ${change[0]}` : word;
}

export const why = (message: HistoryMessage) =>
  message.quoted
    ? "Its step is hidden, but the record quotes the user's words in full."
    : (changeOf(message)?.[1] ?? STANDINGS[message.standing] ?? "Part of it gave way to a stub.");

/** Who really speaks: a message in the user's role is often a tool's output. */
export function speaker({ role, blocks, index }: HistoryMessage): string {
  if (index < 0 && role !== Role.SYSTEM) return "ctxd";
  if (role !== Role.USER) return named(Role, role);
  if (blocks.some((each) => each.kind === BlockKind.TOOL_RESULT || each.origin === Origin.TOOL)) {
    return "tool";
  }
  return blocks.length && blocks.every((each) => each.origin === Origin.INJECTED) ? "host" : "user";
}

/** Why a cut took a block, as a sentence. */
export const cause = (change: ChangeKind) => CHANGES[change]?.[1] ?? "";

export function when({ kind, turnNumber }: Moment): string {
  const leads: Partial<Record<RevisionKind, string>> = {
    [RevisionKind.TURN]: "at",
    [RevisionKind.CONDENSATION_ENDED]: "in a condensation after",
    [RevisionKind.OFFLOAD]: "on request, after",
    [RevisionKind.REDO]: "in a redo after",
  };
  return `${leads[kind] ?? "by"} turn ${number(turnNumber)}`;
}

export function cutName({ kind, turnNumber }: Moment): string {
  const what = kind === RevisionKind.CONDENSATION_ENDED ? "condensation" : "cut";
  return `the ${what} ${kind === RevisionKind.TURN ? "at" : "after"} turn ${number(turnNumber)}`;
}
