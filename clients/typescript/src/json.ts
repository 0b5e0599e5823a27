/** JSON as bytes. `JSON.stringify` escapes lone surrogates, so they survive. */

import { InvalidArgument } from "./errors.js";

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export function utf8(content: string | Uint8Array): Uint8Array {
  return typeof content === "string" ? encoder.encode(content) : content;
}

export function parseJson(data: Uint8Array): unknown {
  return JSON.parse(decoder.decode(data));
}

export function toJson(value: unknown): Uint8Array {
  return refusingNonJson(() => encoder.encode(JSON.stringify(value)));
}

/** A value's bytes, with a list of all that is in it, by which a change is seen. */
interface Encoded {
  leaves: unknown[];
  bytes: Uint8Array;
}

const OPEN_BODY = utf8("{");
const CLOSE_BODY = utf8("}");
const OPEN_LIST = utf8("[");
const CLOSE_LIST = utf8("]");
const COMMA = utf8(",");
const ROOM_TO_GROW = 1.5;

/**
 * Gives the bytes that `toJson` would for each body of a conversation, but encodes only the fields
 * and messages that differ from the last body's. Strings compare by address when they are the same
 * string, so a history's text is not read again, while an edit in place is still noticed.
 */
export class BodyEncoder {
  #last = new Map<string, Encoded[]>();
  #lent: Uint8Array | undefined;
  #spare: ArrayBufferLike | undefined;

  encode(body: object): Uint8Array {
    if (!isPlain(body)) return toJson(body);
    const [fields, parts] = [new Map<string, Encoded[]>(), [OPEN_BODY]];
    for (const [key, value] of Object.entries(body)) {
      if (value === undefined || typeof value === "function") continue;
      const [isList, last] = [Array.isArray(value), this.#last.get(key)];
      const items = refusingNonJson(() =>
        Array.from(isList ? (value as unknown[]) : [value], (item, at) => encode(item, last?.[at])),
      );
      parts.push(utf8(`${fields.size ? "," : ""}${JSON.stringify(key)}:${isList ? "[" : ""}`));
      for (const item of items) parts.push(item.bytes, COMMA);
      if (items.length) parts.pop();
      if (isList) parts.push(CLOSE_LIST);
      fields.set(key, items);
    }
    this.#last = fields;
    parts.push(CLOSE_BODY);
    return this.#concatenate(parts);
  }

  /** Say that a result has been sent, so that the next may take its memory and spare the collector. */
  recycle(bytes: unknown): void {
    if (bytes === this.#lent) this.#spare = this.#lent?.buffer;
  }

  #concatenate(parts: Uint8Array[]): Uint8Array {
    const size = parts.reduce((sum, part) => sum + part.length, 0);
    const spare = this.#spare && this.#spare.byteLength >= size ? this.#spare : undefined;
    const whole = new Uint8Array(spare ?? new ArrayBuffer(Math.ceil(size * ROOM_TO_GROW)), 0, size);
    [this.#lent, this.#spare] = [whole, undefined];
    let at = 0;
    for (const part of parts) {
      whole.set(part, at);
      at += part.length;
    }
    return whole;
  }
}

function encode(value: unknown, last: Encoded | undefined): Encoded {
  const leaves: unknown[] = [];
  collect(value, leaves);
  if (last?.leaves.length === leaves.length && leaves.every((v, at) => v === last.leaves[at])) {
    return last;
  }
  return { leaves, bytes: utf8(JSON.stringify(value) ?? "null") };
}

function collect(value: unknown, leaves: unknown[]): void {
  if (typeof value !== "object" || value === null) {
    leaves.push(value);
  } else if (Array.isArray(value)) {
    leaves.push(OPEN_LIST);
    for (const item of value) collect(item, leaves);
    leaves.push(CLOSE_LIST);
  } else if (isPlain(value)) {
    leaves.push(OPEN_BODY);
    for (const key in value) {
      leaves.push(key);
      collect(value[key], leaves);
    }
    leaves.push(CLOSE_BODY);
  } else {
    // What an instance of a class gives cannot be told from its fields, and NaN equals nothing.
    leaves.push(NaN);
  }
}

export function isPlain(value: object): value is Record<string, unknown> {
  return Object.getPrototypeOf(value) === Object.prototype && !("toJSON" in value);
}

function refusingNonJson<T>(work: () => T): T {
  try {
    return work();
  } catch {
    const problem = "The body is not JSON: it holds a bigint or itself, or is too deep or large.";
    throw new InvalidArgument("MALFORMED_REQUEST", problem);
  }
}
