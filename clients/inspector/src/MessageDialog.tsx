/** A message in full: as written beside as sent, or a summary beside what it stands for. */

import { type Conversation, NotFound } from "ctxd-client/browser";
import { type HistoryMessage, Standing } from "ctxd-client/v1/conversation";
import type { Hit } from "ctxd-client/v1/trace";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Block, PAGE_CHARACTERS } from "./Blocks.js";
import { tracer } from "./daemon.js";
import { useLoad } from "./loading.js";
import { MessageList } from "./MessageList.js";
import { Problem } from "./Problem.js";
import { named, plural, speaker, standingOf, why } from "./words.js";

const GONE = new Error("The conversation has changed, and no longer has this message.");

interface Props {
  chat: Conversation;
  message: HistoryMessage;
  /** The message is read again when it changes. */
  revision: number;
  /** The revision of a past turn to show it at. */
  turn?: number;
  hit?: Hit;
  onClose: () => void;
  /** More buttons. */
  children?: ComponentChildren;
}

export function MessageDialog({ chat, message, revision, turn, hit, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  const [inner, setInner] = useState<HistoryMessage>();
  const asked = { conversationId: chat.id, key: message.key, turn };
  const { value, error } = useLoad(
    (signal) => tracer.getMessage({ ...asked, maxCharacters: PAGE_CHARACTERS }, { signal }),
    [revision],
  );
  useLayoutEffect(() => dialog.current!.showModal(), []);
  const { original, sent = [] } = (!error && value) || {};
  const { index } = message;
  const title = index < 0 ? speaker(message) : `${speaker(message)} #${index}`;
  const reader = (block: number) => (start: number, signal: AbortSignal) =>
    tracer.readBlock({ ...asked, block, start, limit: PAGE_CHARACTERS }, { signal });
  return (
    <>
      <dialog ref={dialog} aria-label={title} onClose={onClose}>
        <header>
          <h2>{title}</h2>
          {original && (
            <span class={named(Standing, original.standing)}>
              <span class="badge">{standingOf(original)}</span>
            </span>
          )}
          <p class="quiet">{original && why(original)}</p>
          <button onClick={() => dialog.current!.close()}>Close</button>
          {children}
        </header>
        <Problem error={error instanceof NotFound ? GONE : error} />
        <div class="panes">
          {original && (
            <Version title={index < 0 ? "As sent" : "Original"} tokens={original.tokens}>
              {original.blocks.map((block, at) => (
                <Block
                  key={at}
                  block={block}
                  hit={hit?.block === at ? hit : undefined}
                  read={reader(at)}
                />
              ))}
            </Version>
          )}
          {original?.standing === Standing.RECORD && !turn && (
            <section class="card">
              <header>
                <h2>What it stands for</h2>
              </header>
              <MessageList
                label="What it stands for"
                revision={revision}
                read={(page) => chat.expandSummary({ ...page, reference: original.id })}
                onOpen={setInner}
              />
            </section>
          )}
          {original && sent.length > 0 && (
            <Version title="As sent" tokens={original.tokensInWindow}>
              {sent
                .flatMap((each) => each.blocks)
                .map((block, at) => (
                  <Block key={at} block={block} />
                ))}
            </Version>
          )}
        </div>
      </dialog>
      {inner && (
        <MessageDialog
          {...{ chat, revision }}
          message={inner}
          onClose={() => setInner(undefined)}
        />
      )}
    </>
  );
}

function Version(props: { title: string; tokens: number; children: ComponentChildren }) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        <span class="quiet">{plural(props.tokens, "token")}</span>
      </header>
      <div class="scrolls" tabIndex={0}>
        {props.children}
      </div>
    </section>
  );
}
