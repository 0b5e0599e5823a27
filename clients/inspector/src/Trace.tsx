/** Each place where a phrase stands, and whether the model still sees it. */

import type { Conversation } from "ctxd-client/browser";
import { RevisionKind } from "ctxd-client/v1/condense";
import { Standing } from "ctxd-client/v1/conversation";
import type { ContextMatch } from "ctxd-client/v1/offload";
import { type Hit, type SavedOutput, Sight } from "ctxd-client/v1/trace";
import { useEffect, useState } from "preact/hooks";
import { tracer } from "./daemon.js";
import { useLoad } from "./loading.js";
import { MessageDialog } from "./MessageDialog.js";
import { Reader } from "./Offloaded.js";
import { Problem } from "./Problem.js";
import { useRoving } from "./roving.js";
import { cause, number, plural, speaker, when, why } from "./words.js";

const PAGE = 100;
const TYPING_MS = 200;
const SIGHTS: Partial<Record<Sight, string>> = {
  [Sight.IN_PLACE]: "seen in place",
  [Sight.PREVIEW]: "seen in its preview",
  [Sight.QUOTED]: "quoted in the record",
  [Sight.RECALLED]: "recalled",
  [Sight.NOTED]: "seen in a pin or a file's copy",
  [Sight.GONE]: "not seen",
};

function departure({ left, change, sight, message }: Hit): string {
  if (message?.standing === Standing.RETURNING) return why(message);
  if (cause(change)) return `${left ? `Left ${when(left)}. ` : ""}${cause(change)}`;
  if (message?.standing === Standing.COMPACTED)
    return "The provider reads its own summary instead.";
  return sight === Sight.IN_PLACE ? "" : "A repair took it out.";
}

const savedWhen = ({ afterTurn }: SavedOutput) =>
  afterTurn ? `after turn ${number(afterTurn)}` : "before the first turn";

interface Props {
  chat: Conversation;
  phrase: string;
  revision: number;
  onTurn: (revision: number) => void;
}

export function Trace({ chat, phrase: typed, revision, onTurn }: Props) {
  const [{ phrase, offset }, setAsked] = useState({ phrase: typed, offset: 0 });
  const [opened, setOpened] = useState<Hit>();
  const [saved, setSaved] = useState<ContextMatch & { title: string }>();
  useEffect(() => {
    setSaved(undefined);
    const timer = setTimeout(() => setAsked({ phrase: typed, offset: 0 }), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed]);
  const { value, error } = useLoad(
    (signal) =>
      tracer.tracePhrase({ conversationId: chat.id, phrase, offset, limit: PAGE }, { signal }),
    [phrase, offset, revision],
  );
  const hits = value?.hits ?? [];
  const { onKeyDown, item } = useRoving(hits.length + (value?.saved.length ?? 0));
  if (!value || error) return <Problem error={error} />;
  const total = value.total + value.savedTotal;
  const outputOf = (line: ContextMatch) => value.savedOutputs.find(({ id }) => id === line.id)!;
  const turnTo = (to: number) => () => setAsked({ phrase, offset: to });
  const left = opened?.left?.kind === RevisionKind.TURN ? opened.left : undefined;
  return (
    <div class="panes">
      <section class="card" aria-label="Hits">
        <header>
          <p role="status">
            {total ? (
              <>
                <b>The model {value.seen ? "sees" : "does not see"} this phrase now.</b>{" "}
                {plural(total, "hit")}
                {value.total > PAGE &&
                  `, showing ${number(offset + 1)}–${number(offset + hits.length)}`}
              </>
            ) : (
              "The conversation does not have this phrase."
            )}
          </p>
          {offset > 0 && <button onClick={turnTo(offset - PAGE)}>Earlier</button>}
          {offset + PAGE < value.total && <button onClick={turnTo(offset + PAGE)}>Later</button>}
        </header>
        <ul class="found" onKeyDown={onKeyDown}>
          {hits.map((hit, at) => (
            <li key={`${hit.message!.key} ${hit.block} ${hit.start}`}>
              <button {...item(at)} onClick={() => setOpened(hit)}>
                <div class={`hit ${hit.sight === Sight.GONE ? "gone" : "current"}`}>
                  <b>{speaker(hit.message!)}</b>
                  {hit.message!.index >= 0 && <small>#{hit.message!.index}</small>}
                  <span class="badge">{SIGHTS[hit.sight]}</span>
                  <small>{departure(hit)}</small>
                </div>
                <p>
                  {hit.before}
                  <mark>{hit.text}</mark>
                  {hit.after}
                </p>
              </button>
            </li>
          ))}
          {value.saved.map((line, at) => (
            <li key={`${line.id} ${line.offset}`}>
              <button
                {...item(hits.length + at)}
                onClick={() => setSaved({ ...line, title: outputOf(line).description })}
              >
                <div class="hit">
                  <b>{outputOf(line).description}</b>
                  <small>
                    line {number(line.line)} · Saved {savedWhen(outputOf(line))}. The model gets
                    only a preview of it.
                  </small>
                </div>
                <p>{line.text}</p>
              </button>
            </li>
          ))}
        </ul>
      </section>
      {saved && (
        <section class="card" aria-label="Content">
          <Reader key={`${saved.id} ${saved.offset}`} {...{ chat, revision }} place={saved} />
        </section>
      )}
      {opened && (
        <MessageDialog
          {...{ chat, revision }}
          message={opened.message!}
          hit={opened}
          onClose={() => setOpened(undefined)}
        >
          {left && (
            <button onClick={() => onTurn(left.revision)}>Go to turn {left.turnNumber}</button>
          )}
        </MessageDialog>
      )}
    </div>
  );
}
