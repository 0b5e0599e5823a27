import { useState } from "preact/hooks";

/** Makes a list of links or buttons one Tab stop, within which the arrow keys move. */
export function useRoving(count: number, preferred = 0) {
  const [focused, setFocused] = useState<number>();
  const stop = Math.max(0, Math.min(focused ?? preferred, count - 1));
  function onKeyDown(event: KeyboardEvent) {
    const to = { ArrowUp: stop - 1, ArrowDown: stop + 1, Home: 0, End: count - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    (event.currentTarget as Element).querySelectorAll<HTMLElement>("a, button")[to]?.focus();
  }
  const item = (at: number) => ({ tabIndex: at === stop ? 0 : -1, onFocus: () => setFocused(at) });
  return { onKeyDown, item };
}
