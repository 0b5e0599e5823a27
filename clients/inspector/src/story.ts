/** A conversation's revisions and present state, kept up to date. */

import type { Conversation } from "ctxd-client/browser";
import type { WatchConversationResponse } from "ctxd-client/v1/condense";
import type { GetConversationResponse } from "ctxd-client/v1/conversation";
import type { GetMarksResponse } from "ctxd-client/v1/trace";
import { useRef } from "preact/hooks";
import { tracer } from "./daemon.js";
import { useLoad } from "./loading.js";

const POLL_MS = 500;
// New settings change the budget, and make no revision.
const DESCRIBE_MS = 5000;

export interface Story {
  revisions: WatchConversationResponse[];
  now: GetConversationResponse;
  marks: GetMarksResponse;
}

async function revisionsAfter(chat: Conversation, afterRevision: number, signal: AbortSignal) {
  const news: Story["revisions"] = [];
  for await (const each of chat.watch({ afterRevision, replayOnly: true, signal })) news.push(each);
  return news;
}

/** Asks only for the revisions that are new. `changes` counts the user's own. */
export function useStory(chat: Conversation, changes: number) {
  const known = useRef<Story & { at: number }>(undefined);
  async function update(signal: AbortSignal): Promise<Story> {
    const old = known.current;
    const last = old?.revisions.at(-1);
    const marks = () => tracer.getMarks({ conversationId: chat.id }, { signal });
    let before: Story["revisions"] = [];
    if (old && last) {
      // The last one is read again: the conversation may have been deleted, and its id reused.
      const [again, ...news] = await revisionsAfter(chat, last.revision - 1, signal);
      if (again?.time === last.time) {
        // A refused turn makes no revision either.
        if (!news.length && Date.now() - old.at < DESCRIBE_MS)
          return { ...old, marks: await marks() };
        before = old.revisions;
      }
    }
    const now = await chat.describe({ signal });
    const news = await revisionsAfter(chat, before.at(-1)?.revision ?? 0, signal);
    const revisions = [...before, ...news.filter(({ revision }) => revision <= now.revision)];
    known.current = { revisions, now, marks: await marks(), at: Date.now() };
    return known.current;
  }
  return useLoad(update, [changes], POLL_MS);
}
