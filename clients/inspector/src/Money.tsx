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
      {cache?.cold && ` · ${miss(cache.cold)}`}
    </p>
  );
}

function miss({ cause, tokens, cost, messageIndex, place }: ColdCache) {
  const where = messageIndex === undefined ? place : `message ${messageIndex}`;
  const why = [named(ColdCause, cause), where].filter(Boolean).join(": ");
  return `${number(tokens)} tokens last missed the cache (${why}), which cost ${dollars(cost)}`;
}
