/** A list of any length. Rows have one height, and only those in sight are fetched and drawn. */

import { BlockKind, type HistoryMessage, Standing } from "ctxd-client/v1/conversation";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useLoad } from "./loading.js";
import { Problem } from "./Problem.js";
import { named, number, speaker, standingOf, why } from "./words.js";

const ROW_PIXELS = 52;
const SPARE_ROWS = 8;
// The rows that are held begin at a multiple of this, and reach at least as far past those in sight.
const STRIDE = 50;
const PREVIEW_CHARACTERS = 200;
const WHOLE = [Standing.KEPT, Standing.PINNED, Standing.ADDED, Standing.RECORD];

export type ReadPage = (page: {
  offset: number;
  limit: number;
  maxCharacters?: number;
  signal: AbortSignal;
}) => Promise<{ messages: HistoryMessage[]; total: number }>;

interface Props {
  label: string;
  read: ReadPage;
  /** The rows are read again when it changes. */
  revision: number;
  onOpen: (message: HistoryMessage) => void;
}

export function MessageList({ label, read, revision, onOpen }: Props) {
  const id = useId();
  const box = useRef<HTMLDivElement>(null);
  const [top, setTop] = useState(0);
  const [fitting, setFitting] = useState(1);
  const [chosen, setChosen] = useState(0);
  const offset = Math.max(0, Math.floor(top / STRIDE) - 1) * STRIDE;
  const limit = 3 * STRIDE + fitting;
  const { value: held, error } = useLoad(
    async (signal) => ({
      offset,
      ...(await read({ offset, limit, maxCharacters: PREVIEW_CHARACTERS, signal })),
    }),
    [offset, revision],
  );

  useLayoutEffect(() => {
    const measure = () => setFitting(Math.ceil(box.current!.clientHeight / ROW_PIXELS));
    const observer = new ResizeObserver(measure);
    observer.observe(box.current!);
    return () => observer.disconnect();
  }, []);

  const total = held?.total ?? 0;
  const drawnTotal = useRef(0);
  useLayoutEffect(() => {
    const { scrollTop, clientHeight } = box.current!;
    const before = drawnTotal.current;
    drawnTotal.current = total;
    const wasAtEnd = before > 0 && scrollTop + clientHeight >= (before - 0.5) * ROW_PIXELS;
    if (wasAtEnd) box.current!.scrollTop = total * ROW_PIXELS;
  }, [total]);
  const active = Math.min(chosen, total - 1);
  const messageAt = (position: number) => held?.messages[position - held.offset];
  const first = Math.max(0, top - SPARE_ROWS);
  const drawn = Math.max(0, Math.min(total, top + fitting + SPARE_ROWS) - first);

  function open(position: number) {
    const message = messageAt(position);
    setChosen(position);
    if (message) onOpen(message);
  }

  function onKeyDown(event: KeyboardEvent) {
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -fitting, PageDown: fitting };
    const step = { ...steps, Home: -total, End: total, Enter: 0, " ": 0 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    if (event.key === "Enter" || event.key === " ") return open(active);
    const next = Math.max(0, Math.min(total - 1, active + step));
    const { scrollTop, clientHeight } = box.current!;
    const lowest = (next + 1) * ROW_PIXELS - clientHeight;
    box.current!.scrollTop = Math.min(next * ROW_PIXELS, Math.max(lowest, scrollTop));
    setChosen(next);
  }

  return (
    <>
      <Problem error={error} />
      <div
        ref={box}
        class="messages"
        role="listbox"
        tabIndex={0}
        aria-label={label}
        aria-activedescendant={`${id}-${active}`}
        onKeyDown={onKeyDown}
        onScroll={(event) => setTop(Math.floor(event.currentTarget.scrollTop / ROW_PIXELS))}
      >
        <div style={{ height: `${total * ROW_PIXELS}px` }}>
          {Array.from({ length: drawn }, (_, row) => first + row).map((position) => (
            <div
              key={position}
              id={`${id}-${position}`}
              role="option"
              aria-selected={position === active}
              aria-posinset={position + 1}
              aria-setsize={total}
              style={{ top: `${position * ROW_PIXELS}px`, height: `${ROW_PIXELS}px` }}
              onClick={() => open(position)}
            >
              <Row message={messageAt(position)} />
            </div>
          ))}
        </div>
      </div>
    </>
  );
}

function Row({ message }: { message?: HistoryMessage }) {
  if (!message) return null;
  const { index, tokens, tokensInWindow, blocks, standing } = message;
  const isWhole = WHOLE.includes(standing);
  const texts = blocks.map(({ name, text, kind }) =>
    name && kind === BlockKind.TOOL_CALL
      ? `${name} ${text}`
      : text || `[${named(BlockKind, kind)}]`,
  );
  return (
    <div class={`row ${named(Standing, standing)}`} data-speaker={speaker(message)}>
      <b>{speaker(message)}</b>
      {index >= 0 && <span class="quiet">#{index}</span>}
      <span class="badge" title={why(message)}>
        {standingOf(message)}
      </span>
      <span class="cost">
        {!isWhole && <span class="quiet">{number(tokens)} → </span>}
        {number(tokensInWindow)}
      </span>
      <p>{texts.join(" ").slice(0, 2 * PREVIEW_CHARACTERS)}</p>
    </div>
  );
}
