/** A message in full: a stub beside its original, or a summary beside what it stands for. */

import type { Conversation } from "ctxd-client/browser";
import { BlockKind, type HistoryMessage, Standing } from "ctxd-client/v1/conversation";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useLoad } from "./loading.js";
import { MessageList } from "./MessageList.js";
import { Problem } from "./Problem.js";
import { named, number, plural, speaker, standingOf, why } from "./words.js";

const MOST_CHARACTERS = 200_000;

interface Props {
  chat: Conversation;
  message: HistoryMessage;
  /** Its position in the window, if it was opened there. */
  inWindow?: number;
  onClose: () => void;
}

async function versionsOf({ chat, message, inWindow }: Props, signal: AbortSignal) {
  const read = async (window: boolean, offset: number, maxCharacters = MOST_CHARACTERS) =>
    (await chat.history({ window, offset, limit: 1, maxCharacters, signal })).messages[0];
  const isStub = message.standing === Standing.STUBBED && message.tokensInWindow > 0;
  let [original, sent]: (HistoryMessage | undefined)[] = [];
  if (message.index >= 0) {
    // An index counts leading system messages, and an offset does not.
    const leading = (await read(false, 0, 1))?.index ?? 0;
    original = await read(false, message.index - leading);
  }
  if (isStub && inWindow === undefined) {
    const { messages } = await chat.history({ window: true, maxCharacters: 1, signal });
    inWindow = messages.findIndex(({ id }) => id === message.id);
  }
  if (inWindow !== undefined && (isStub || !original)) {
    sent = await read(true, Math.max(0, inWindow));
  }
  if ([original, sent].some((each) => each && each.id !== message.id)) {
    throw new Error("The conversation has changed. Open the message again.");
  }
  return { original, sent };
}

export function MessageDialog(props: Props) {
  const { chat, message, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const [inner, setInner] = useState<HistoryMessage>();
  const { value, error } = useLoad((signal) => versionsOf(props, signal), [message]);
  const title = message.index < 0 ? "Written by ctxd" : `${speaker(message)} #${message.index}`;
  useLayoutEffect(() => dialog.current!.showModal(), []);
  return (
    <>
      <dialog ref={dialog} aria-label={title} onClose={onClose}>
        <header>
          <h2>{title}</h2>
          <span class={named(Standing, message.standing)}>
            <span class="badge">{standingOf(message)}</span>
          </span>
          <p class="quiet">{why(message)}</p>
          <button onClick={() => dialog.current!.close()}>Close</button>
        </header>
        <Problem error={error} />
        <div class="panes">
          {value?.original && (
            <Version title="Original" message={value.original} tokens={message.tokens} />
          )}
          {message.standing === Standing.RECORD && (
            <section class="card">
              <header>
                <h2>What it stands for</h2>
              </header>
              <MessageList
                label="What it stands for"
                revision={0}
                read={(page) => chat.expandSummary({ ...page, reference: message.id })}
                onOpen={setInner}
              />
            </section>
          )}
          {value?.sent && (
            <Version title="As sent" message={value.sent} tokens={message.tokensInWindow} />
          )}
        </div>
      </dialog>
      {inner && <MessageDialog chat={chat} message={inner} onClose={() => setInner(undefined)} />}
    </>
  );
}

function Version(props: { title: string; message: HistoryMessage; tokens: number }) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        <span class="quiet">{plural(props.tokens, "token")}</span>
      </header>
      <div class="scrolls" tabIndex={0}>
        {props.message.blocks.map(({ kind, name, text, clipped }, position) => (
          <div key={position}>
            <h3>
              {named(BlockKind, kind)} {name}
            </h3>
            <pre>{text}</pre>
            {clipped && <p class="quiet">The first {number(MOST_CHARACTERS)} characters.</p>}
          </div>
        ))}
      </div>
    </section>
  );
}
