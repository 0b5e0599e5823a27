/** Bedrock's binary fields, which its SDK takes as bytes and the daemon as base64. */

import { base64Decode } from "@bufbuild/protobuf/wire";

type Fields = Record<string, unknown>;
type Place = [holder: Fields, key: string];

const MEDIA = ["image", "document", "video", "audio"];

/** Whether the body gives a blob as bytes. */
export function hasBytes(body: unknown): boolean {
  return inBody(body).some(([holder, key]) => holder[key] instanceof Uint8Array);
}

/** Decodes the blobs in what the daemon wrote, unless the host itself gives them in base64. */
export function restoreBlobs(written: unknown, sent: unknown): void {
  const places = inBody(written);
  if (!places.length || inBody(sent).some(([holder, key]) => typeof holder[key] === "string")) {
    return;
  }
  for (const [holder, key] of places) holder[key] = base64Decode(holder[key] as string);
}

function inBody(body: unknown): Place[] {
  const places: Place[] = [];
  for (const message of listed(at(body, "messages"))) collect(at(message, "content"), places);
  collect(at(body, "system"), places);
  return places;
}

/** A call's input and a JSON result hold no blob, and nor does a block with a `type`. */
function collect(blocks: unknown, places: Place[]): void {
  const add = (holder: unknown, key: string) => {
    if (at(holder, key) != null) places.push([holder as Fields, key]);
  };
  for (const block of listed(blocks)) {
    if (at(block, "type")) continue;
    collect(at(at(block, "toolResult"), "content"), places);
    const media = at(block, "guardContent") ?? block;
    for (const kind of MEDIA) add(at(at(media, kind), "source"), "bytes");
    add(at(block, "reasoningContent"), "redactedContent");
  }
}

function at(value: unknown, key: string): unknown {
  return (value as Fields | null | undefined)?.[key];
}

function listed(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}
