import type { Conversation } from "ctxd-client/browser";
import {
  type Condensation,
  CondensationState,
  type CondenseProgress,
  CondenseStage,
  RevisionKind,
  type WatchConversationResponse,
} from "ctxd-client/v1/condense";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useVisible } from "./loading.js";
import { Problem } from "./Problem.js";
import { once } from "./slips.js";
import { named, number, plural } from "./words.js";

interface Seen {
  text: string;
  progress?: CondenseProgress;
  result?: Condensation;
  error?: Error;
}

const REPLACING = [RevisionKind.UNDO, RevisionKind.REDO, RevisionKind.REDACTION];

/** Follows a condensation that runs, whoever started it. A failure shows until it is dismissed. */
export function useCondensation(chat: Conversation, revisions: WatchConversationResponse[] = []) {
  const [name, setName] = useState("");
  const [seen, setSeen] = useState<Seen>({ text: "" });
  const visible = useVisible();
  const at = revisions.findLastIndex((each) => each.condensation);
  const newest = revisions[at]?.condensation;
  const hasFailed = newest?.state === CondensationState.FAILED || newest?.fellBack;
  const isRunning = newest?.state === CondensationState.RUNNING;
  const isDue = isRunning || (hasFailed && localStorage.getItem("dismissed") !== newest?.name);
  const dueName = isDue ? newest.name : "";
  // Its figures and its text no longer describe the window.
  const isOutdated =
    newest?.name === name &&
    !isRunning &&
    revisions
      .slice(at + 1)
      .some((each) => REPLACING.includes(each.kind) || (each.turn?.cut && !hasFailed));

  useEffect(() => {
    if (dueName) setName(dueName);
  }, [dueName]);

  useEffect(() => {
    if (!name || !visible) return;
    const leaving = new AbortController();
    let now: Seen = { text: "" };
    async function follow() {
      setSeen(now);
      for await (const event of chat.watchCondensation({ name, signal: leaving.signal })) {
        const text = (event.restart ? "" : now.text) + event.text;
        setSeen((now = { text, progress: event.progress ?? now.progress, result: event.result }));
      }
    }
    follow().catch((error: Error) => leaving.signal.aborted || setSeen({ ...now, error }));
    return () => leaving.abort();
  }, [name, visible]);

  return {
    ...seen,
    name: isOutdated ? "" : name,
    running: Boolean(name) && !seen.result && !seen.error,
    // It goes on when this stream is left, and is then followed as it would be after a reload.
    start: async () => {
      for await (const event of chat.condense()) return setName(event.name);
    },
    cancel: () => chat.cancelCondensation({ name }),
    dismiss: () => {
      localStorage.setItem("dismissed", name);
      setName("");
    },
  };
}

export function CondensationPanel(props: {
  condensation: ReturnType<typeof useCondensation>;
  onCancel: () => void;
}) {
  const { name, running, progress, result, error, dismiss } = props.condensation;
  const text = result?.summary || props.condensation.text;
  const pane = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    pane.current?.scrollTo(0, running ? pane.current.scrollHeight : 0);
  }, [text, running]);
  if (!name) return null;
  return (
    <section class="card condensation" aria-label="Condensation">
      <header>
        <p role="status">{result ? outcome(result) : stage(progress)}</p>
        <button onClick={once(running ? props.onCancel : dismiss)}>
          {running ? "Cancel" : "Dismiss"}
        </button>
      </header>
      <Problem error={error} />
      {text && (
        <pre ref={pane} tabIndex={0}>
          {text}
        </pre>
      )}
    </section>
  );
}

function stage(progress?: CondenseProgress): string {
  if (!progress) return "Condensing…";
  const part = progress.parts > 1 ? ` part ${progress.part} of ${progress.parts}` : "";
  return `Condensing: ${named(CondenseStage, progress.stage)}${part}…`;
}

function outcome(result: Condensation): string {
  const { state, messages, tokensBefore, tokensAfter, message } = result;
  if (state === CondensationState.CANCELLED) return "Cancelled. The window is as it was.";
  if (state === CondensationState.FAILED) return `Failed. ${message}`;
  if (state === CondensationState.READY) return "A summary is ready for the next cut.";
  const verb = state === CondensationState.PREVIEWED ? "A preview of" : "Condensed";
  const change = `${number(tokensBefore)} → ${number(tokensAfter)} tokens.`;
  const fallback = result.fellBack ? ` The built-in summariser stood in. ${message}` : "";
  return `${verb} ${plural(messages, "message")}: ${change}${fallback}`;
}
