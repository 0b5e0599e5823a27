import type { Conversation } from "ctxd-client/browser";
import { Standing } from "ctxd-client/v1/conversation";
import { useEffect, useRef, useState } from "preact/hooks";
import { Image } from "./Blocks.js";
import { useLoad } from "./loading.js";
import { Problem } from "./Problem.js";
import { useRoving } from "./roving.js";
import { number, plural, speaker } from "./words.js";

const POLL_MS = 2000;
const MOST_ITEMS = 500;
const MOST_MATCHES = 200;
const PAGE_BYTES = 65_536;
// What is shown before a match.
const LEAD_BYTES = 2000;
const WHOLE = [Standing.KEPT, Standing.PINNED];

interface Place {
  id: string;
  title: string;
  offset: number;
  /** Set for a match, whose line is marked. */
  line?: number;
}

/** The daemon searches the whole history, so matches in what is still sent are taken out. */
async function search(chat: Conversation, pattern: string, signal: AbortSignal) {
  const { matches, total } = await chat.grep(pattern, { maxResults: MOST_MATCHES, signal });
  const { messages } = await chat.history({ window: true, maxCharacters: 1, signal });
  const { items } = await chat.listContext({ limit: MOST_ITEMS, signal });
  const rows = matches.flatMap((match) => {
    const [id, block] = match.id.split(".");
    const sent = messages.find((message) => message.id === id);
    const isWhole =
      sent &&
      (block
        ? !sent.blocks[Number(block)]?.change && sent.standing !== Standing.ALTERED
        : WHOLE.includes(sent.standing));
    if (isWhole || match.id.startsWith("p")) return [];
    const other = match.id.startsWith("a") ? "saved output" : "a hidden message";
    const listed = items.find((item) => item.id === match.id)?.description;
    const title = sent ? `${speaker(sent)} #${sent.index}` : (listed ?? other);
    return [{ ...match, title, note: `${title} · line ${number(match.line)}` }];
  });
  const more = total > matches.length ? `, among the first ${number(matches.length)}` : "";
  return { rows, count: plural(rows.length, "matching line") + more };
}

async function find(chat: Conversation, pattern: string, signal: AbortSignal) {
  if (pattern) return search(chat, pattern, signal);
  const { items, total } = await chat.listContext({ limit: MOST_ITEMS, signal });
  const rows = items.map(({ id, description, size }) => {
    return {
      id,
      title: description,
      offset: 0,
      line: 0,
      text: description,
      note: plural(size, "byte"),
    };
  });
  const some = rows.length < total ? `${number(rows.length)} of ` : "";
  return { rows, count: some + plural(total, "item") };
}

export function Offloaded({ chat, revision }: { chat: Conversation; revision: number }) {
  const [pattern, setPattern] = useState("");
  const [place, setPlace] = useState<Place>();
  // Saving output makes no revision, so the list is polled. A search costs too much for that.
  const { value, error } = useLoad(
    (signal) => find(chat, pattern, signal),
    [pattern, revision],
    pattern ? undefined : POLL_MS,
  );
  const { onKeyDown, item } = useRoving(value?.rows.length ?? 0);
  return (
    <div class="panes">
      <section class="card" aria-label="Offloaded content">
        <header>
          <input
            type="search"
            aria-label="Search offloaded content"
            placeholder="Search, by regular expression"
            onInput={(event) => setPattern(event.currentTarget.value)}
          />
          <span class="quiet" role="status">
            {value?.count}
          </span>
        </header>
        <Problem error={error} />
        <ul class="found" onKeyDown={onKeyDown}>
          {value?.rows.map(({ id, title, offset, line, text, note }, at) => (
            <li key={`${id} ${offset}`}>
              <button
                aria-current={id === place?.id && offset === place.offset}
                onClick={() => setPlace({ id, title, offset, line })}
                {...item(at)}
              >
                <span>{text}</span>
                <small>{note}</small>
              </button>
            </li>
          ))}
        </ul>
      </section>
      <section class="card" aria-label="Content">
        {place ? (
          <Reader key={`${place.id} ${place.offset}`} {...{ chat, place, revision }} />
        ) : (
          <p class="quiet">Choose an item to read it.</p>
        )}
      </section>
    </div>
  );
}

const decoded = (data: Uint8Array) => new TextDecoder().decode(data);
const base64 = (data: Uint8Array) => btoa(Array.from(data, (b) => String.fromCharCode(b)).join(""));

async function pageOf(chat: Conversation, id: string, offset: number, signal: AbortSignal) {
  let page = await chat.read(id, { offset, limit: PAGE_BYTES, signal });
  const first = page;
  const image = page.mediaType.startsWith("image/") ? [...page.data] : undefined;
  while (image && !page.done) {
    page = await chat.read(id, { offset: page.nextOffset, signal });
    for (const byte of page.data) image.push(byte);
  }
  const start = first.nextOffset - first.data.length;
  return { ...page, start, image: image && base64(Uint8Array.from(image)) };
}

export function Reader(props: { chat: Conversation; place: Place; revision: number }) {
  const { chat, place, revision } = props;
  const [offset, setOffset] = useState(Math.max(0, place.offset - LEAD_BYTES));
  const text = useRef<HTMLPreElement>(null);
  const mark = useRef<HTMLElement>(null);
  const { value: page, error } = useLoad(
    (signal) => pageOf(chat, place.id, offset, signal),
    [offset, revision],
  );
  useEffect(() => {
    // On a narrow page, the reader is under the list and out of sight.
    text.current?.parentElement!.scrollIntoView({ block: "nearest" });
    mark.current?.scrollIntoView({ block: "center" });
  }, [page?.start]);
  if (!page || error) return <Problem error={error} />;
  const { data, start, nextOffset, size, mediaType, image } = page;
  const from = place.offset - start;
  const isMarked = !!place.line && from >= 0 && from < data.length;
  const to = data.indexOf(10, from) < 0 ? data.length : data.indexOf(10, from);
  return (
    <>
      <header>
        <h2 title={place.id}>{place.title}</h2>
        <span class="quiet">
          bytes {number(start)}–{number(nextOffset)} of {number(size)}
        </span>
        <button disabled={!start} onClick={() => setOffset(Math.max(0, start - PAGE_BYTES))}>
          Back
        </button>
        <button disabled={page.done} onClick={() => setOffset(nextOffset)}>
          Next
        </button>
      </header>
      <pre key={start} ref={text} class="scrolls" tabIndex={0}>
        {mediaType ? (
          <Image mediaType={mediaType} base64={image ?? ""} />
        ) : isMarked ? (
          <>
            {decoded(data.subarray(0, from))}
            <mark ref={mark}>{decoded(data.subarray(from, to))}</mark>
            {decoded(data.subarray(to))}
          </>
        ) : (
          decoded(data)
        )}
      </pre>
    </>
  );
}
