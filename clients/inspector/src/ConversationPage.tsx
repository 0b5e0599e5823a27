import { type Conversation, NotFound, Unavailable } from "ctxd-client/browser";
import type { WatchConversationResponse } from "ctxd-client/v1/condense";
import type { GetConversationResponse } from "ctxd-client/v1/conversation";
import { Accuracy, type Report } from "ctxd-client/v1/report";
import { useMemo, useRef, useState } from "preact/hooks";
import { Chart } from "./Chart.js";
import { CondensationPanel, useCondensation } from "./Condensation.js";
import { ctx } from "./daemon.js";
import { Files } from "./Files.js";
import { useAction, useLoad } from "./loading.js";
import { Messages } from "./Messages.js";
import { Legend, Meter } from "./Meter.js";
import { Money } from "./Money.js";
import { Offloaded } from "./Offloaded.js";
import { Problem } from "./Problem.js";
import { FILE_PREFIX } from "./replay.js";
import { go, href } from "./route.js";
import { named, number, plural } from "./words.js";

const POLL_MS = 500;
const TABS = { messages: "Messages", offloaded: "Offloaded", files: "Files" };

interface Story {
  revisions: WatchConversationResponse[];
  now: GetConversationResponse;
}

async function revisionsAfter(chat: Conversation, afterRevision: number, signal: AbortSignal) {
  const news: Story["revisions"] = [];
  for await (const each of chat.watch({ afterRevision, replayOnly: true, signal })) news.push(each);
  return news;
}

/** Asks only for the revisions that are new. `changes` counts the user's own. */
function useStory(chat: Conversation, changes: number) {
  const known = useRef<Story | undefined>(undefined);
  async function update(signal: AbortSignal): Promise<Story> {
    const last = known.current?.revisions.at(-1);
    let before: Story["revisions"] = [];
    if (known.current && last) {
      // The last one is read again: the conversation may have been deleted, and its id reused.
      const [again, ...news] = await revisionsAfter(chat, last.revision - 1, signal);
      if (again?.time === last.time) {
        if (!news.length) return known.current;
        before = known.current.revisions;
      }
    }
    const now = await chat.describe({ signal });
    const news = await revisionsAfter(chat, before.at(-1)?.revision ?? 0, signal);
    const untilNow = news.filter(({ revision }) => revision <= now.revision);
    return (known.current = { revisions: [...before, ...untilNow], now });
  }
  return useLoad(update, [changes], POLL_MS);
}

export function ConversationPage({ id, tab = "messages" }: { id: string; tab?: string }) {
  const chat = useMemo(() => ctx.conversation(id), [id]);
  const [changes, setChanges] = useState(0);
  const { value: story, error } = useStory(chat, changes);
  const condensation = useCondensation(chat, story?.revisions);
  const action = useAction();

  if (error instanceof NotFound || !story) return <Problem error={error} />;
  const { report, revision, canUndo } = story.now;
  const messages = story.revisions.at(-1)?.messages ?? 0;
  const created = story.revisions[0]?.time;
  const change = (work: () => Promise<unknown>) => () =>
    action.run(() => work().finally(() => setChanges((count) => count + 1)));

  async function undo() {
    await chat.undo();
    condensation.dismiss();
  }

  async function remove() {
    if (!confirm(`Erase "${id}" with its whole history? This cannot be undone.`)) return;
    await chat.delete();
    go({});
  }

  return (
    <>
      <header>
        <h1 title={id}>{id}</h1>
        <span class="quiet">
          {report && `${report.model || "unknown model"} · ${plural(messages, "message")}`}
        </span>
        <button
          class="primary"
          disabled={!report}
          onClick={change(condensation.running ? condensation.cancel : condensation.start)}
        >
          {condensation.running ? "Cancel" : "Condense now"}
        </button>
        <button
          disabled={!canUndo || condensation.running}
          title="Go back to the window before the last cut or condensation"
          onClick={change(undo)}
        >
          Undo
        </button>
        <button onClick={change(remove)}>Delete</button>
      </header>
      {id.startsWith(FILE_PREFIX) && (
        <p class="quiet">A copy of your file. It stays in ctxd's database until you delete it.</p>
      )}
      <Problem error={action.error ?? (error instanceof Unavailable ? undefined : error)} />
      {report && (
        <div class="overview">
          <Usage report={report} />
          <Chart revisions={story.revisions} report={report} />
        </div>
      )}
      <CondensationPanel condensation={condensation} />
      <nav class="tabs" aria-label="Views">
        {Object.entries(TABS).map(([key, label]) => (
          <a key={key} href={href({ conversation: id, tab: key })} aria-current={key === tab}>
            {label}
          </a>
        ))}
      </nav>
      {tab === "files" ? (
        <Files chat={chat} />
      ) : tab === "offloaded" ? (
        <Offloaded key={created} chat={chat} revision={revision} />
      ) : (
        <Messages
          key={created}
          chat={chat}
          revision={revision}
          report={report}
          messages={messages}
        />
      )}
    </>
  );
}

function Usage({ report }: { report: Report }) {
  const { tokensAfter, meter, budget, accuracy } = report;
  return (
    <section class="card usage" aria-label="The window">
      <p>
        <b class="figure">{number(tokensAfter)}</b> of {number(budget?.tokens ?? 0)} tokens{" "}
        <span class="quiet">
          · {named(Accuracy, accuracy)}
          {budget?.isGuess && " · the budget is a guess"}
        </span>
      </p>
      <Meter meter={meter} tokens={tokensAfter} budget={budget?.tokens ?? 0} />
      <Legend meter={meter} />
      <Money report={report} />
    </section>
  );
}
