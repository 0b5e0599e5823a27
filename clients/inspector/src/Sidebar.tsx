import type { ConversationInfo } from "ctxd-client/v1/conversation";
import type { Report } from "ctxd-client/v1/report";
import { useState } from "preact/hooks";
import { ctx } from "./daemon.js";
import { useLoad } from "./loading.js";
import { Meter } from "./Meter.js";
import { href } from "./route.js";
import { useRoving } from "./roving.js";
import { number, plural } from "./words.js";

const MOST_SHOWN = 100;

interface Props {
  conversations: ConversationInfo[];
  current?: string;
  /** The current conversation's window, as its page shows it. */
  report?: Report;
}

export function Sidebar({ conversations, current, report }: Props) {
  const [filter, setFilter] = useState("");
  const found = conversations.filter(({ id }) => id.toLowerCase().includes(filter.toLowerCase()));
  const shown = found.slice(0, MOST_SHOWN);
  const { onKeyDown, item } = useRoving(
    shown.length,
    shown.findIndex(({ id }) => id === current),
  );
  if (!conversations.length) return <p class="quiet">No conversations yet.</p>;
  return (
    <>
      <input
        type="search"
        aria-label="Filter conversations"
        placeholder="Filter"
        value={filter}
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      <nav aria-label="Conversations" onKeyDown={onKeyDown}>
        {shown.map((info, at) => (
          <a
            key={info.id}
            href={href({ conversation: info.id })}
            aria-current={info.id === current}
            {...item(at)}
          >
            <Entry info={info} report={info.id === current ? report : undefined} />
          </a>
        ))}
        {found.length > MOST_SHOWN && (
          <p class="quiet">{number(found.length - MOST_SHOWN)} older ones. Filter to find them.</p>
        )}
      </nav>
    </>
  );
}

/** The list has each last turn's figures. A window that has changed since must be asked for. */
function Entry({ info, report }: { info: ConversationInfo; report?: Report }) {
  const isOutdated = info.windowChanged && !report;
  const { value } = useLoad(
    async (signal) =>
      isOutdated ? (await ctx.conversation(info.id).describe({ signal })).report : undefined,
    [isOutdated && info.revision],
  );
  const now = report ?? value;
  const tokens = now?.tokensAfter ?? info.tokens;
  const budget = now?.budget?.tokens ?? info.budget;
  const share = `${Math.round((100 * tokens) / budget)}% ${now ? "now" : "last turn"}`;
  return (
    <>
      <strong title={info.id}>{info.id}</strong>
      <Meter meter={now?.meter ?? info.meter} tokens={tokens} budget={budget} />
      <small>
        {plural(info.messages, "message")} · {budget ? share : "no turn yet"}
      </small>
    </>
  );
}
