import type { Conversation } from "ctxd-client/browser";
import { useState } from "preact/hooks";
import { useLoad } from "./loading.js";
import { Problem } from "./Problem.js";
import { number, plural } from "./words.js";

const POLL_MS = 2000;
const MOST_ITEMS = 500;
const MOST_MATCHES = 200;
const PAGE_BYTES = 65_536;

interface Place {
  id: string;
  offset: number;
}

async function find(chat: Conversation, pattern: string, signal: AbortSignal) {
  if (pattern) {
    const { matches, total } = await chat.grep(pattern, { maxResults: MOST_MATCHES, signal });
    const rows = matches.map((match) => ({ ...match, note: `line ${number(match.line)}` }));
    return { rows, total, noun: "matching line" };
  }
  const { items, total } = await chat.listContext({ limit: MOST_ITEMS, signal });
  const rows = items.map(({ id, description, size }) => {
    return { id, offset: 0, text: description, note: plural(size, "byte") };
  });
  return { rows, total, noun: "item" };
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
            {value && value.rows.length < value.total && `${number(value.rows.length)} of `}
            {value && plural(value.total, value.noun)}
          </span>
        </header>
        <Problem error={error} />
        <ul class="found">
          {value?.rows.map(({ id, offset, text, note }) => (
            <li key={`${id} ${offset}`}>
              <button
                aria-current={id === place?.id && offset === place.offset}
                onClick={() => setPlace({ id, offset })}
              >
                <span>{text}</span>
                <small>
                  {id} · {note}
                </small>
              </button>
            </li>
          ))}
        </ul>
      </section>
      <section class="card" aria-label="Content">
        {place ? (
          <Reader key={`${place.id} ${place.offset}`} chat={chat} place={place} />
        ) : (
          <p class="quiet">Choose an item to read it.</p>
        )}
      </section>
    </div>
  );
}

function Reader({ chat, place }: { chat: Conversation; place: Place }) {
  const [offset, setOffset] = useState(place.offset);
  const { value: page, error } = useLoad(
    (signal) => chat.read(place.id, { offset, limit: PAGE_BYTES, signal }),
    [offset],
  );
  if (!page || error) return <Problem error={error} />;
  return (
    <>
      <header>
        <h2>{place.id}</h2>
        <span class="quiet">
          bytes {number(offset)}–{number(page.nextOffset)} of {number(page.size)}
        </span>
        <button disabled={!offset} onClick={() => setOffset(0)}>
          Start
        </button>
        <button disabled={page.done} onClick={() => setOffset(page.nextOffset)}>
          Next
        </button>
      </header>
      <pre key={page.nextOffset} class="scrolls" tabIndex={0}>
        {page.mediaType ? `[${page.mediaType}]` : new TextDecoder().decode(page.data)}
      </pre>
    </>
  );
}
