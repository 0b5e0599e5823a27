import type { Meter as Sources } from "ctxd-client/v1/report";
import { number } from "./words.js";

const SOURCES = [
  ["system", "System prompt"],
  ["tools", "Tools"],
  ["user", "User"],
  ["assistant", "Assistant"],
  ["toolOutput", "Tool output"],
] as const;

/** Usage may have corrected `tokens`, so the sources give only the shares of it. */
export function Meter(props: { meter?: Sources; tokens: number; budget: number }) {
  const { meter, tokens, budget } = props;
  const label = `${number(tokens)} of ${number(budget)} tokens`;
  return (
    <div class="meter" role="img" aria-label={label}>
      <div style={{ width: `${(100 * tokens) / Math.max(tokens, budget, 1)}%` }}>
        {SOURCES.map(([key]) => (
          <span key={key} class={key} style={{ flexGrow: String(meter?.[key] ?? 0) }} />
        ))}
      </div>
    </div>
  );
}

export function Legend({ meter, tokens: total }: { meter?: Sources; tokens: number }) {
  const correction = SOURCES.reduce((rest, [key]) => rest - (meter?.[key] ?? 0), total);
  const tools = meter?.byTool.map(({ name, tokens }) => `${name} ${number(tokens)}`).join("\n");
  return (
    <ul class="legend" aria-label="Tokens by source">
      {SOURCES.map(([key, label]) => (
        <li key={key} title={key === "tools" ? tools : undefined}>
          <i class={key} />
          {label} <b>{number(meter?.[key] ?? 0)}</b>
        </li>
      ))}
      {correction !== 0 && (
        <li title="What the provider's counts add to ctxd's own">
          <i />
          Correction <b>{number(correction)}</b>
        </li>
      )}
    </ul>
  );
}
