import { Unauthenticated, Unavailable } from "ctxd-client/browser";
import type { ConversationInfo } from "ctxd-client/v1/conversation";
import { ConversationPage } from "./ConversationPage.js";
import { ctx } from "./daemon.js";
import { useLoad } from "./loading.js";
import { OpenFile, useFileImport } from "./OpenFile.js";
import { Problem } from "./Problem.js";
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
  return all.sort((a, b) => b.updateTime - a.updateTime);
}

export function App() {
  const { conversation, tab, page } = useRoute();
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
        {conversations && <Sidebar conversations={conversations} current={conversation} />}
      </aside>
      <main>
        <Problem error={error instanceof Unavailable ? GONE : error} />
        {conversation === importing.opened.id && importing.opened.notes.length > 0 && (
          <p class="quiet">{importing.opened.notes.join(" ")}</p>
        )}
        {conversation ? (
          <ConversationPage key={conversation} id={conversation} tab={tab} />
        ) : page === "settings" ? (
          <Settings />
        ) : (
          <OpenFile importing={importing} />
        )}
      </main>
    </>
  );
}
