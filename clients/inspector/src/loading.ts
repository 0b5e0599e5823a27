/**
 * Hooks that call the daemon.
 *
 * A browser keeps at most six connections to a host, for all its tabs together. So the page polls
 * with short calls, and holds a stream only for a running condensation in a visible tab.
 */

import { useEffect, useState } from "preact/hooks";

const HIDDEN_POLL_MS = 20_000;
// A slow call is repeated less often, so that a page takes a small share of the daemon's time.
const REST_PER_WORK = 3;

export interface Loaded<T> {
  value?: T;
  error?: Error;
}

export function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const changed = () => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", changed);
    return () => document.removeEventListener("visibilitychange", changed);
  }, []);
  return visible;
}

/** Loads when `inputs` change, and again after each `pollMs`. The last value stays meanwhile. */
export function useLoad<T>(
  load: (signal: AbortSignal) => Promise<T>,
  inputs: unknown[],
  pollMs?: number,
): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T>>({});
  const pause = useVisible() ? pollMs : pollMs && HIDDEN_POLL_MS;
  useEffect(() => {
    const leaving = new AbortController();
    let timer: number | undefined;
    async function run() {
      const began = performance.now();
      const outcome: Loaded<T> = await load(leaving.signal).then(
        (value) => ({ value }),
        (error: Error) => ({ error }),
      );
      if (leaving.signal.aborted) return;
      setLoaded(({ value }) => ({ value, ...outcome }));
      const rest = outcome.error ? 0 : REST_PER_WORK * (performance.now() - began);
      if (pause) timer = setTimeout(() => void run(), Math.max(pause, rest));
    }
    void run();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [...inputs, pause]);
  return loaded;
}

/** Runs what the user asks for, one thing at a time, and keeps its error. */
export function useAction() {
  const [state, setState] = useState<{ busy: boolean; error?: Error }>({ busy: false });
  function run(work: () => Promise<unknown>): void {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: Error) => setState({ busy: false, error }),
    );
  }
  return { ...state, run };
}
