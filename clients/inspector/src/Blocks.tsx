/** A message's blocks: its images, and its text a page at a time. */

import { BlockKind, type HistoryBlock } from "ctxd-client/v1/conversation";
import { useEffect, useRef, useState } from "preact/hooks";
import { useLoad } from "./loading.js";
import { Problem } from "./Problem.js";
import { named, number } from "./words.js";

export const PAGE_CHARACTERS = 100_000;
const IMAGE_TYPES = /^image\/(png|jpeg|gif|webp)$/i;

interface Props {
  block: HistoryBlock;
  /** A stretch to mark and to open at. */
  hit?: { start: number; end: number };
  /** Reads the page that starts at a character. A block that came whole needs none. */
  read?: (start: number, signal: AbortSignal) => Promise<{ text: string }>;
}

export function Block({ block, hit, read }: Props) {
  const { kind, name, length, clipped, images } = block;
  const atHit = clipped && hit ? Math.max(0, hit.start - PAGE_CHARACTERS / 2) : 0;
  const [wanted, setWanted] = useState(atHit);
  const { value, error } = useLoad(
    async (signal) => ({
      start: wanted,
      text: wanted && read ? (await read(wanted, signal)).text : block.text,
    }),
    [wanted, block],
  );
  const [box, mark] = [useRef<HTMLDivElement>(null), useRef<HTMLElement>(null)];
  useEffect(() => {
    if (mark.current) mark.current.scrollIntoView({ block: "center" });
    else if (value?.start) box.current!.scrollIntoView();
  }, [value?.start]);

  const { start = wanted, text = "" } = value ?? {};
  const end = Math.min(length, start + PAGE_CHARACTERS);
  const isMarked = hit && text && hit.start >= start && hit.start < end;
  // The daemon counts code points, and a string counts UTF-16 units.
  const points = isMarked ? [...text] : [];
  const part = (from: number, to: number) => points.slice(from - start, to - start).join("");
  const pager = (label: string, to: number, disabled: boolean) => (
    <button aria-disabled={disabled} onClick={() => disabled || setWanted(Math.max(0, to))}>
      {label}
    </button>
  );
  return (
    <div ref={box}>
      <h3>
        {named(BlockKind, kind)} {name}
      </h3>
      {clipped && (
        <div class="pager">
          <span class="quiet">
            characters {number(start)}–{number(end)} of {number(length)}
          </span>
          {pager("Start", 0, !start)}
          {pager("Earlier", start - PAGE_CHARACTERS, !start)}
          {pager("Later", end, end === length)}
          {pager("End", length - PAGE_CHARACTERS, end === length)}
        </div>
      )}
      <Problem error={error} />
      <pre>
        {isMarked ? (
          <>
            {part(start, hit.start)}
            <mark ref={mark}>{part(hit.start, hit.end)}</mark>
            {part(hit.end, end)}
          </>
        ) : (
          text
        )}
      </pre>
      {images.map((image, at) => (
        <Image key={at} {...image} />
      ))}
      {kind === BlockKind.IMAGE && !images.length && (
        <p class="quiet">The request only links to this image, so it is not loaded.</p>
      )}
    </div>
  );
}

export function Image({ mediaType, base64 }: { mediaType: string; base64: string }) {
  if (!IMAGE_TYPES.test(mediaType)) return <p class="quiet">[{mediaType}]</p>;
  // Gemini also takes the alphabet for URLs.
  const data = base64.replaceAll("-", "+").replaceAll("_", "/");
  return <img alt="An image in the conversation" src={`data:${mediaType};base64,${data}`} />;
}
