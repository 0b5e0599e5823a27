/** A past turn: what changed since the one before, what it cost, and its request. */

import { ChangeKind } from "ctxd-client/v1/report";
import { Fidelity, type GetTurnResponse } from "ctxd-client/v1/trace";
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { tracer } from "./daemon.js";
import { type Loaded, useAction, useLoad } from "./loading.js";
import { miss } from "./Money.js";
import { Problem } from "./Problem.js";
import { dollars, number, plural, time } from "./words.js";

const CHANGES: Partial<Record<ChangeKind, [noun: string, what: string]>> = {
  [ChangeKind.OFFLOADED]: ["block", "cut to a preview"],
  [ChangeKind.SUPERSEDED]: ["outdated block", "stubbed"],
  [ChangeKind.STUBBED]: ["old block", "stubbed"],
  [ChangeKind.HIDDEN]: ["message", "hidden"],
  [ChangeKind.SHORTENED]: ["block", "shortened"],
  [ChangeKind.REASONING_REMOVED]: ["message", "stripped of reasoning"],
  [ChangeKind.RECALL_DROPPED]: ["recalled note", "dropped"],
};

const read = (conversationId: string, value: number, withRequest: boolean, signal?: AbortSignal) =>
  tracer.getTurn({ conversationId, turn: { case: "revision", value }, withRequest }, { signal });

/** It is read again at each revision, since usage, an unpin or an erasure changes what is known. */
export function usePastTurn(id: string, turn: number, revision?: number): Loaded<GetTurnResponse> {
  const { value, error } = useLoad(
    async (signal) => (turn && revision ? read(id, turn, false, signal) : undefined),
    [turn, turn && revision],
  );
  return { value: value?.revision === turn ? value : undefined, error };
}

export const isShown = (turn?: GetTurnResponse) =>
  !!turn && ![Fidelity.ERASED, Fidelity.LOST].includes(turn.fidelity);

function changesOf(turn: GetTurnResponse): string[] {
  const { changes = [], recalled = [] } = turn.report ?? {};
  const counted = (count: number, noun: string, what: string) =>
    count ? [`${plural(count, noun)} ${what}`] : [];
  const cuts = Object.entries(CHANGES).flatMap(([kind, [noun, what]]) => {
    const own = changes.filter((change) => String(change.kind) === kind);
    const sum = (key: "messageCount" | "tokensSaved") => own.reduce((all, c) => all + c[key], 0);
    return counted(sum("messageCount"), noun, `${what}, freeing ${number(sum("tokensSaved"))}`);
  });
  return [
    ...counted(turn.messagesAdded, "message", "added"),
    ...counted(turn.messagesRemoved, "message", "taken back by the host"),
    ...counted(turn.messagesRestored, "message", "whole again"),
    ...cuts,
    ...counted(recalled.length, "passage", "recalled"),
    ...turn.frameChanges.map((part) => `${part} changed`),
  ];
}

interface Props {
  id: string;
  past: Loaded<GetTurnResponse>;
  revision: number;
  onLeave: () => void;
}

export function PastTurn({ id, past: { value: turn, error }, revision, onLeave }: Props) {
  const action = useAction();
  const hasRequest = isShown(turn) && turn?.fidelity !== Fidelity.NO_FRAME;
  const { cache, cost } = turn?.report ?? {};
  const changes = turn ? changesOf(turn) : [];

  async function download() {
    const { request, caveat, number } = await read(id, turn!.revision, true);
    if (!request.length) throw new Error(caveat);
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([request.slice()], { type: "application/json" }));
    link.download = `turn-${number}.json`;
    link.click();
    URL.revokeObjectURL(link.href);
  }

  return (
    <section class="card past" aria-label="Past turn">
      <header>
        <h2>Turn {turn && number(turn.number)}</h2>
        <span class="quiet">
          {turn && time(turn.time)}
          {turn?.fidelity === Fidelity.EXACT && " · exactly as sent"}
        </span>
        <button disabled={!hasRequest} onClick={() => action.run(download)}>
          Download
        </button>
        <button onClick={onLeave}>Back to now</button>
      </header>
      <Problem error={error ?? action.error} />
      {turn?.caveat && <p class="caveat">{turn.caveat}</p>}
      {changes.length > 0 && <p>Since the turn before: {changes.join(" · ")}.</p>}
      {cache && (
        <p class="quiet">
          Input cost <b>{dollars(cost?.input)}</b> · {number(cache.readTokens)} tokens read from the
          cache, {number(cache.writtenTokens)} written
          {turn?.inputTokens !== undefined && ` · the provider counted ${number(turn.inputTokens)}`}
          {cache.cold && ` · ${miss(cache.cold)}`}
        </p>
      )}
      {turn && hasRequest && (
        <>
          <Fold title={`System prompt and ${plural(turn.tools.length, "tool")}`}>
            {turn.system || "No system prompt."}
            {turn.tools.length > 0 && `\n\nTools: ${turn.tools.join(", ")}`}
          </Fold>
          <Fold title="The whole request">
            <Request key={turn.revision} id={id} turn={turn.revision} revision={revision} />
          </Fold>
        </>
      )}
    </section>
  );
}

function Fold({ title, children }: { title: string; children: ComponentChildren }) {
  const [open, setOpen] = useState(false);
  return (
    <details onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{title}</summary>
      {open && <pre tabIndex={0}>{children}</pre>}
    </details>
  );
}

function Request({ id, turn, revision }: { id: string; turn: number; revision: number }) {
  const { value, error } = useLoad(
    async (signal) => {
      const { request } = await read(id, turn, true, signal);
      return JSON.stringify(JSON.parse(new TextDecoder().decode(request)), null, 2);
    },
    [revision],
  );
  return <>{error?.message ?? value}</>;
}
