/** The buttons that change a conversation. */

import type { Conversation } from "ctxd-client/browser";
import type { GetMarksResponse } from "ctxd-client/v1/trace";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { useCondensation } from "./Condensation.js";
import { go } from "./route.js";
import { once } from "./slips.js";
import { cutName } from "./words.js";

interface Props {
  chat: Conversation;
  marks: GetMarksResponse;
  canCondense: boolean;
  condensation: ReturnType<typeof useCondensation>;
  change: (work: () => Promise<unknown>) => void;
}

export function Actions({ chat, marks: { undo, redo }, canCondense, condensation, change }: Props) {
  const [asking, setAsking] = useState(false);
  const { running, start } = condensation;
  const erase = () => change(() => chat.delete().then(() => go({})));
  return (
    <div class="actions">
      <button
        class="primary"
        disabled={!canCondense || running}
        onClick={once(() => change(start))}
      >
        Condense now
      </button>
      <button
        disabled={!undo || running}
        onClick={once(() => change(() => chat.undo({ cut: undo!.revision })))}
      >
        Undo{undo && ` ${cutName(undo)}`}
      </button>
      <button
        disabled={!redo || running}
        title={redo && `Redo ${cutName(redo)}`}
        onClick={once(() => change(() => chat.redo({ cut: redo!.revision })))}
      >
        Redo
      </button>
      <button onClick={once(() => setAsking(true))}>Delete</button>
      {asking && <Question id={chat.id} onErase={erase} onClose={() => setAsking(false)} />}
    </div>
  );
}

/** The harmless button comes first, so that it has the focus. */
function Question(props: { id: string; onErase: () => void; onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current!.showModal(), []);
  const close = () => dialog.current!.close();
  return (
    <dialog ref={dialog} class="question" aria-label="Delete" onClose={props.onClose}>
      <p>Erase "{props.id}" with its whole history? This cannot be undone.</p>
      <footer>
        <button onClick={close}>Keep it</button>
        <button
          class="danger"
          onClick={once(() => {
            close();
            props.onErase();
          })}
        >
          Erase
        </button>
      </footer>
    </dialog>
  );
}
