import { CondensationState, RevisionKind } from "ctxd-client/v1/condense";
import type { Report } from "ctxd-client/v1/report";
import { useMemo, useState } from "preact/hooks";
import type { Story } from "./story.js";
import { number, plural } from "./words.js";

interface Point {
  reading: string;
  tokens: number;
  budget: number;
  mark?: "cut" | "condensed" | "undone" | "refused";
  /** The revision, if it is a turn. */
  turn?: number;
}

const HEADROOM = 1.06;
const KEY_STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1, Home: -1e9, End: 1e9 };

function pointsOf({ revisions, marks }: Story, report: Report): Point[] {
  const points: Point[] = [];
  const refusals = new Map(marks.refusals.map((each) => [each.afterRevision, each.message]));
  let [turns, budget, tokens] = [0, 0, 0];
  const refuse = (why: string) =>
    points.push({ reading: `Refused: ${why}`, tokens, budget, mark: "refused" });
  for (const { revision, kind, turn, condensation } of revisions) {
    const undone = marks.undone.includes(revision) ? "undone" : undefined;
    const freeing = (saved: number) => `freeing ${number(saved)}${undone ? ", since undone" : ""}`;
    if (turn) {
      ({ budget, tokens } = turn);
      const cut = turn.cut ? `, after a cut ${freeing(turn.tokensSaved)}` : "";
      const reading = `Turn ${number(++turns)}: ${plural(tokens, "token")}${cut}`;
      points.push({
        reading,
        tokens,
        budget,
        mark: cut ? (undone ?? "cut") : undefined,
        turn: revision,
      });
    } else if (condensation?.state === CondensationState.APPLIED) {
      tokens = condensation.tokensAfter;
      const reading = `Condensed: ${plural(tokens, "token")}, ${freeing(condensation.tokensBefore - tokens)}`;
      points.push({ reading, tokens, budget, mark: undone ?? "condensed" });
    } else if (kind === RevisionKind.OVERFLOW) {
      refuse("the provider found the request too long.");
    }
    if (refusals.has(revision)) refuse(refusals.get(revision)!);
  }
  // An undo, a pin or new settings change the window between turns.
  const now = report.tokensAfter;
  if (!points.length || tokens !== now) {
    const reading = `Now: ${plural(now, "token")}`;
    points.push({ reading, tokens: now, budget: report.budget?.tokens ?? 0 });
  }
  return points;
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
    undone: marks("undone"),
    refused: marks("refused"),
  };
}

interface Props {
  story: Story;
  report: Report;
  /** The revision of the turn that is shown, or zero. */
  turn: number;
  onTurn: (revision: number) => void;
}

export function Chart({ story, report, turn, onTurn }: Props) {
  const points = useMemo(() => pointsOf(story, report), [story, report]);
  const shapes = useMemo(() => shapesOf(points), [points]);
  const [chosen, setChosen] = useState<number>();
  const last = points.length - 1;
  const shown = points.findIndex((point) => point.turn === turn);
  const at = Math.min(chosen ?? (shown < 0 ? last : shown), last);
  const show = (x: number) => onTurn(points[x]?.turn ?? 0);
  function under({ clientX, currentTarget }: MouseEvent) {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    return Math.max(0, Math.min(last, Math.floor(((clientX - left) / width) * points.length)));
  }
  const choose = (x: number) => setChosen(Math.max(0, Math.min(last, x)));
  const count = (mark: Point["mark"]) => points.filter((point) => point.mark === mark).length;
  return (
    <figure class="card chart">
      <figcaption>
        <span>{points[at]!.reading}</span>
        <span class="key budget">budget {number(points[at]!.budget)}</span>
        <span class="key cut">{plural(count("cut"), "cut")}</span>
        <span class="key condensed">{plural(count("condensed"), "condensation")}</span>
        {count("undone") > 0 && <span class="key undone">{count("undone")} undone</span>}
        {count("refused") > 0 && <span class="key refused">{count("refused")} refused</span>}
      </figcaption>
      <div
        tabIndex={0}
        role="slider"
        aria-label="Tokens turn by turn"
        aria-valuemin={0}
        aria-valuemax={last}
        aria-valuenow={at}
        aria-valuetext={points[at]!.reading}
        title="Choose a turn to see its request"
        onPointerMove={(event) => choose(under(event))}
        onClick={(event) => show(under(event))}
        onPointerLeave={() => setChosen(undefined)}
        onBlur={() => setChosen(undefined)}
        onKeyDown={(event) => {
          if (event.key === "Enter") return show(at);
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
          {shown >= 0 && <path class="chosen" d={`M${shown},0V100h1V0Z`} />}
          {chosen !== undefined && <path class="line cursor" d={`M${at + 0.5},0V100`} />}
        </svg>
      </div>
    </figure>
  );
}
