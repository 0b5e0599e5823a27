import type { ConversationInfo } from "ctxd-client/v1/conversation";
import { useState } from "preact/hooks";
import { Meter } from "./Meter.js";
import { href } from "./route.js";
import { number, plural } from "./words.js";

const MOST_SHOWN = 100;

export function Sidebar(props: { conversations: ConversationInfo[]; current?: string }) {
  const [filter, setFilter] = useState("");
  const found = props.conversations.filter(({ id }) =>
    id.toLowerCase().includes(filter.toLowerCase()),
  );
  if (!props.conversations.length) return <p class="quiet">No conversations yet.</p>;
  return (
    <>
      <input
        type="search"
        aria-label="Filter conversations"
        placeholder="Filter"
        value={filter}
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      <nav aria-label="Conversations">
        {found.slice(0, MOST_SHOWN).map(({ id, meter, tokens, budget, messages }) => (
          <a key={id} href={href({ conversation: id })} aria-current={id === props.current}>
            <strong title={id}>{id}</strong>
            <Meter meter={meter} tokens={tokens} budget={budget} />
            <small>
              {plural(messages, "message")} ·{" "}
              {budget ? `${Math.round((100 * tokens) / budget)}% last turn` : "no turn yet"}
            </small>
          </a>
        ))}
        {found.length > MOST_SHOWN && (
          <p class="quiet">{number(found.length - MOST_SHOWN)} older ones. Filter to find them.</p>
        )}
      </nav>
    </>
  );
}
