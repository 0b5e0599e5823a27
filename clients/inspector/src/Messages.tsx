import type { Conversation } from "ctxd-client/browser";
import type { HistoryMessage } from "ctxd-client/v1/conversation";
import type { Report } from "ctxd-client/v1/report";
import { useState } from "preact/hooks";
import { MessageDialog } from "./MessageDialog.js";
import { MessageList } from "./MessageList.js";
import { plural } from "./words.js";

interface Props {
  chat: Conversation;
  revision: number;
  /** The revision of the past turn to show, or zero. */
  turn: number;
  report?: Report;
}

export function Messages({ chat, revision, turn, report }: Props) {
  const [opened, setOpened] = useState<HistoryMessage>();
  if (!report) return <p class="quiet">This conversation has had no turn yet.</p>;
  const shared = { chat, revision, turn };
  const window = turn ? "What the model saw" : "What the model sees";
  return (
    <div class="panes">
      <Pane {...shared} title="Full history" tokens={report.tokensBefore} onOpen={setOpened} />
      <Pane {...shared} window title={window} tokens={report.tokensAfter} onOpen={setOpened} />
      {opened && (
        <MessageDialog {...shared} message={opened} onClose={() => setOpened(undefined)} />
      )}
    </div>
  );
}

interface PaneProps extends Props {
  title: string;
  tokens: number;
  window?: boolean;
  onOpen: (message: HistoryMessage) => void;
}

function Pane({ chat, revision, turn, title, tokens, window, onOpen }: PaneProps) {
  const [total, setTotal] = useState<number>();
  return (
    <section class="card">
      <header>
        <h2>{title}</h2>
        <span class="quiet">
          {total !== undefined && `${plural(total, "message")} · `}
          {plural(tokens, "token")}
        </span>
      </header>
      <MessageList
        label={title}
        revision={revision}
        read={async (page) => {
          const reply = await chat.history({ ...page, window, turn });
          setTotal(reply.total);
          return reply;
        }}
        onOpen={onOpen}
      />
    </section>
  );
}
