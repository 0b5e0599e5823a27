/** Keeps a held key or a double click from doing a thing twice. */

const DOUBLE_MS = 500;
const lastPressed = new WeakMap<EventTarget, number>();

/** A click handler that ignores the second of two quick presses, by mouse or by key. */
export const once = (act: () => void) => (event: MouseEvent) => {
  const before = lastPressed.get(event.currentTarget!) ?? -Infinity;
  lastPressed.set(event.currentTarget!, event.timeStamp);
  if (event.detail < 2 && event.timeStamp - before > DOUBLE_MS) act();
};

export function ignoreHeldEnter(): void {
  addEventListener("keydown", (e) => e.repeat && e.key === "Enter" && e.preventDefault(), true);
}
