import { CondensationState, type WatchConversationResponse } from "ctxd-client/v1/condense";
import type { Report } from "ctxd-client/v1/report";
import { useMemo, useState } from "preact/hooks";
import { number, plural } from "./words.js";

interface Point {
  label: string;
  tokens: number;
  budget: number;
  mark?: "cut" | "condensed";
  saved?: number;
}

const HEADROOM = 1.06;
const KEY_STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -1e9, End: 1e9 };

function pointsOf(revisions: WatchConversationResponse[], report: Report): Point[] {
  const points: Point[] = [];
  let [turns, budget] = [0, 0];
  for (const { turn, condensation } of revisions) {
    if (turn) {
      budget = turn.budget;
      const [label, mark] = [`Turn ${number(++turns)}`, turn.cut ? "cut" : undefined] as const;
      points.push({ label, tokens: turn.tokens, budget, mark, saved: turn.tokensSaved });
    } else if (condensation?.state === CondensationState.APPLIED) {
      const { tokensBefore, tokensAfter: tokens } = condensation;
      const saved = tokensBefore - tokens;
      points.push({ label: "Condensed", tokens, budget, mark: "condensed", saved });
    }
  }
  // An undo, a pin or new settings change the window between turns.
  const now = { label: "Now", tokens: report.tokensAfter, budget: report.budget?.tokens ?? 0 };
  return points.at(-1)?.tokens === now.tokens ? points : [...points, now];
}

/** Each point is one unit wide, and the top is at 0 and the bottom at 100. */
function shapesOf(points: Point[]) {
  const top = HEADROOM * points.reduce((most, p) => Math.max(most, p.tokens, p.budget), 1);
  const y = (tokens: number) => (100 - (100 * tokens) / top).toFixed(2);
  const steps = (key: "tokens" | "budget") =>
    `M0,${y(points[0]![key])}${points.map((p, x) => `V${y(p[key])}H${x + 1}`).join("")}`;
  const marks = (mark: Point["mark"]) =>
    points.map((p, x) => (p.mark === mark ? `M${x},0V100` : "")).join("");
  return {
    tokens: steps("tokens"),
    budget: steps("budget"),
    cut: marks("cut"),
    condensed: marks("condensed"),
  };
}

function reading({ label, tokens, mark, saved = 0 }: Point): string {
  const freed = mark ? `, ${mark === "cut" ? "after a cut " : ""}freeing ${number(saved)}` : "";
  return `${label}: ${plural(tokens, "token")}${freed}`;
}

export function Chart(props: { revisions: WatchConversationResponse[]; report: Report }) {
  const points = useMemo(() => pointsOf(props.revisions, props.report), [props.revisions]);
  const shapes = useMemo(() => shapesOf(points), [points]);
  const [chosen, setChosen] = useState<number>();
  const last = points.length - 1;
  const at = Math.min(chosen ?? last, last);
  const choose = (x: number) => setChosen(Math.max(0, Math.min(last, Math.floor(x))));
  const count = (mark: Point["mark"]) => points.filter((point) => point.mark === mark).length;
  return (
    <figure class="card chart">
      <figcaption>
        <span>{reading(points[at]!)}</span>
        <span class="key budget">budget {number(points[at]!.budget)}</span>
        <span class="key cut">{plural(count("cut"), "cut")}</span>
        <span class="key condensed">{plural(count("condensed"), "condensation")}</span>
      </figcaption>
      <div
        tabIndex={0}
        role="slider"
        aria-label="Tokens turn by turn"
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={at}
        aria-valuetext={reading(points[at]!)}
        onPointerMove={({ clientX, currentTarget }) => {
          const { left, width } = currentTarget.getBoundingClientRect();
          choose(((clientX - left) / width) * points.length);
        }}
        onPointerLeave={() => setChosen(undefined)}
        onBlur={() => setChosen(undefined)}
        onKeyDown={(event) => {
          const step = KEY_STEPS[event.key];
          if (!step) return;
          event.preventDefault();
          choose(at + step);
        }}
      >
        <svg viewBox={`0 0 ${points.length} 100`} preserveAspectRatio="none">
          <path class="area" d={`${shapes.tokens}V100H0Z`} />
          {Object.entries(shapes).map(([name, path]) => (
            <path key={name} class={`line ${name}`} d={path} />
          ))}
          {chosen !== undefined && <path class="line cursor" d={`M${at + 0.5},0V100`} />}
        </svg>
      </div>
    </figure>
  );
}
