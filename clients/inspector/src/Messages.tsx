import type { Conversation } from "ctxd-client/browser";
import type { HistoryMessage } from "ctxd-client/v1/conversation";
import type { Report } from "ctxd-client/v1/report";
import { useState } from "preact/hooks";
import { MessageDialog } from "./MessageDialog.js";
import { MessageList } from "./MessageList.js";
import { plural } from "./words.js";

export function Messages(props: { chat: Conversation; revision: number; report?: Report }) {
  const { chat, revision, report } = props;
  const [opened, setOpened] = useState<{ message: HistoryMessage; inWindow?: number }>();
  if (!report) return <p class="quiet">This conversation has had no turn yet.</p>;
  return (
    <div class="panes">
      <section class="card">
        <Heading title="Full history" tokens={report.tokensBefore} count={report.messagesBefore} />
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
          count={report.messagesAfter}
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
