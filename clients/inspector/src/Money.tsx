import { ColdCause, type ColdCache, type Report } from "ctxd-client/v1/report";
import { dollars, named, number, plural } from "./words.js";

/** What the conversation's input has cost, and why the last turn missed the cache, if it did. */
export function Money({ report }: { report: Report }) {
  const { spending, cache } = report;
  if (!spending?.turns) return null;
  const { cost, unpricedTurns } = spending;
  return (
    <p class="quiet" aria-label="Cost">
      Input cost <b>{dollars(cost?.input)}</b>
      {cost?.input !== undefined && (
        <>
          {` · sending everything ${dollars(cost.everything)} · saved ${dollars(cost.saved)}`}
          {unpricedTurns > 0 && ` · ${plural(Number(unpricedTurns), "turn")} with no known price`}
        </>
      )}
      {cache?.cold && ` · last turn, ${miss(cache.cold)}`}
    </p>
  );
}

const CAUSES: Partial<Record<ColdCause, string>> = {
  [ColdCause.CUT]: "ctxd changed the request",
  [ColdCause.PAUSE]: "it expired in the pause",
  [ColdCause.MODEL]: "the model or the endpoint changed",
  [ColdCause.TOOLS]: "the tools changed",
  [ColdCause.SYSTEM]: "the system prompt changed",
  [ColdCause.SETTINGS]: "a setting changed",
  [ColdCause.MESSAGE]: "an earlier message changed",
  [ColdCause.REASONING]: "the provider dropped the last turn's reasoning",
  [ColdCause.UNMARKED]: "no cache marker covers them",
  [ColdCause.PROVIDER]: "the provider read less than it could have",
};

export function miss({ cause, tokens, cost, messageIndex, place, pauseSeconds }: ColdCache) {
  const at = messageIndex === undefined ? place : `message ${messageIndex}`;
  const where = pauseSeconds ? plural(pauseSeconds, "second") : at;
  const why = (CAUSES[cause] ?? named(ColdCause, cause)) + (where && ` (${where})`);
  return `${number(tokens)} tokens missed the cache, costing ${dollars(cost)}: ${why}`;
}
