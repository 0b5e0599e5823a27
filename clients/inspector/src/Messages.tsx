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
  report?: Report;
  /** How many the history has, without the leading system messages that a report counts. */
  messages: number;
}

export function Messages({ chat, revision, report, messages }: Props) {
  const [opened, setOpened] = useState<{ message: HistoryMessage; inWindow?: number }>();
  if (!report) return <p class="quiet">This conversation has had no turn yet.</p>;
  return (
    <div class="panes">
      <section class="card">
        <Heading title="Full history" tokens={report.tokensBefore} count={messages} />
        <MessageList
          label="Full history"
          revision={revision}
          read={(page) => chat.history(page)}
          onOpen={(message) => setOpened({ message })}
        />
      </section>
      <section class="card">
        <Heading
          title="What the model sees"
          tokens={report.tokensAfter}
          count={messages - (report.messagesBefore - report.messagesAfter)}
        />
        <MessageList
          label="What the model sees"
          revision={revision}
          read={(page) => chat.history({ ...page, window: true })}
          onOpen={(message, inWindow) => setOpened({ message, inWindow })}
        />
      </section>
      {opened && <MessageDialog chat={chat} {...opened} onClose={() => setOpened(undefined)} />}
    </div>
  );
}

function Heading({ title, count, tokens }: { title: string; count: number; tokens: number }) {
  return (
    <header>
      <h2>{title}</h2>
      <span class="quiet">
        {plural(count, "message")} · {plural(tokens, "token")}
      </span>
    </header>
  );
}
