/** Replays the files that the user gives, one after another. */

import type { FitOptions } from "ctxd-client/browser";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { replay } from "./replay.js";
import { go } from "./route.js";

const MOST_TOKENS = 2 ** 31 - 1;
const SAMPLE_WINDOW = 32_000;
const SCALES: Record<string, number> = { "": 1, k: 1e3, m: 1e6 };

export interface Outcome {
  name: string;
  id?: string;
  notes?: string[];
  error?: Error;
}

/** Takes "32000", "32,000", "32k" and "1.5M". Nothing is zero, which is the model's own. */
function tokensIn(typed: string): number {
  const text = typed.trim().toLowerCase();
  if (!text) return 0;
  const found = /^(\d{1,3}(?:[, _]\d{3})+|\d+|\d+\.\d+(?= ?[km])) ?([km]?)$/.exec(text);
  const tokens = found ? Number(found[1]!.replace(/[, _]/g, "")) * SCALES[found[2]!]! : 0;
  if (tokens >= 1 && tokens <= MOST_TOKENS) return Math.round(tokens);
  throw new Error(`"${typed}" is no window. Give its tokens, such as 32000 or 32k.`);
}

export function useFileImport() {
  const [fields, setFields] = useState({ model: "", window: "" });
  const [running, setRunning] = useState<{ name: string; done: number }>();
  const [outcomes, setOutcomes] = useState<Outcome[]>([]);
  const queue = useRef({ last: Promise.resolve(), waiting: 0 }).current;

  function enqueue(name: string, load: () => Promise<File>, window: number, isAlone: boolean) {
    // The result opens by itself only if the user has neither moved nor typed meanwhile.
    const from = location.hash;
    let mayOpen = isAlone && !queue.waiting && !from.includes("page=");
    const typing = new AbortController();
    addEventListener("input", () => (mayOpen = false), { signal: typing.signal });
    if (!queue.waiting++) setOutcomes([]);
    queue.last = queue.last.then(async () => {
      const outcome: Outcome = { name };
      try {
        setRunning({ name, done: 0 });
        const options: FitOptions = {
          model: fields.model.trim(),
          window: tokensIn(fields.window) || window,
        };
        const progress = (done: number) => setRunning({ name, done });
        Object.assign(outcome, await replay(await load(), options, progress));
      } catch (error) {
        outcome.error = error as Error;
      }
      typing.abort();
      setRunning(undefined);
      setOutcomes((earlier) => [...earlier, outcome]);
      const isLast = !--queue.waiting;
      if (outcome.id && isLast && mayOpen && location.hash === from)
        go({ conversation: outcome.id });
    });
  }

  function open(files: File[]) {
    for (const file of files)
      enqueue(file.name, () => Promise.resolve(file), 0, files.length === 1);
  }

  function openSample() {
    const name = "sample.json";
    const load = async () => new File([await (await fetch(name)).blob()], name);
    enqueue(name, load, SAMPLE_WINDOW, true);
  }

  // A browser would otherwise leave the page to show the file. The listener is replaced with the
  // render, so that a drop is never missed, and never uses older fields.
  useLayoutEffect(() => {
    const take = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      if (event.type === "drop") open([...event.dataTransfer.files]);
    };
    addEventListener("dragover", take);
    addEventListener("drop", take);
    return () => {
      removeEventListener("dragover", take);
      removeEventListener("drop", take);
    };
  });
  const dismiss = () => setOutcomes([]);
  return { fields, setFields, running, outcomes, open, openSample, dismiss };
}

export type Importing = ReturnType<typeof useFileImport>;
