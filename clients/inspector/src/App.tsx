import { Unauthenticated, Unavailable } from "ctxd-client/browser";
import type { ConversationInfo } from "ctxd-client/v1/conversation";
import type { Report } from "ctxd-client/v1/report";
import { useState } from "preact/hooks";
import { ConversationPage } from "./ConversationPage.js";
import { ctx } from "./daemon.js";
import { useFileImport } from "./importing.js";
import { useLoad } from "./loading.js";
import { Imports, OpenFile } from "./OpenFile.js";
import { Problem } from "./Problem.js";
import { isBeingReplayed } from "./replay.js";
import { href, useRoute } from "./route.js";
import { Settings } from "./Settings.js";
import { Sidebar } from "./Sidebar.js";

const POLL_MS = 1000;
const GONE = new Error("The daemon does not answer. If it has stopped, run `ctxd ui` again.");

async function newestFirst(signal: AbortSignal): Promise<ConversationInfo[]> {
  const all: ConversationInfo[] = [];
  let pageToken = "";
  do {
    const page = await ctx.conversations({ pageToken, signal });
    all.push(...page.conversations);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return all.filter(({ id }) => !isBeingReplayed(id)).sort((a, b) => b.updateTime - a.updateTime);
}

export function App() {
  const { conversation, tab, turn, page } = useRoute();
  const [report, setReport] = useState<Report>();
  // This poll also keeps an on-demand daemon from stopping while the page is open.
  const { value: conversations, error } = useLoad(newestFirst, [conversation], POLL_MS);
  const importing = useFileImport();

  if (error instanceof Unauthenticated) {
    return (
      <main class="sheet">
        <h1>ctxd inspector</h1>
        <Problem error={error} />
      </main>
    );
  }
  return (
    <>
      <aside>
        <header>
          <a class="brand" href={href({})}>
            ctxd
          </a>
          <a href={href({})}>Open a file</a>
          <a href={href({ page: "settings" })}>Settings</a>
        </header>
        {conversations && (
          <Sidebar conversations={conversations} current={conversation} report={report} />
        )}
      </aside>
      <main>
        <Problem error={error instanceof Unavailable ? GONE : error} />
        <Imports importing={importing} current={conversation} />
        {conversation ? (
          <ConversationPage
            key={conversation}
            id={conversation}
            tab={tab}
            turn={/^\d{1,9}$/.test(turn ?? "") ? Number(turn) : 0}
            onReport={setReport}
          />
        ) : page === "settings" ? (
          <Settings />
        ) : (
          <OpenFile importing={importing} />
        )}
      </main>
    </>
  );
}
