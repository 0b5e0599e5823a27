/** JSON as bytes. `JSON.stringify` escapes lone surrogates, so they survive. */

import { base64Encode } from "@bufbuild/protobuf/wire";
import { hasBytes } from "./blobs.js";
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
  // A replacer is called for every value, so only a body with bytes in it pays for one.
  return refusingNonJson(() =>
    encoder.encode(JSON.stringify(value, hasBytes(value) ? withBase64 : undefined)),
  );
}

/** It reads the holder, since a `Buffer` has been through its `toJSON` by now. */
function withBase64(this: Record<string, unknown>, key: string, value: unknown): unknown {
  const given = this[key];
  return given instanceof Uint8Array ? base64Encode(given) : value;
}

export function isPlain(value: object): value is Record<string, unknown> {
  return Object.getPrototypeOf(value) === Object.prototype && !("toJSON" in value);
}

export function refusingNonJson<T>(work: () => T): T {
  try {
    return work();
  } catch {
    const problem = "The body is not JSON: it holds a bigint or itself, or is too deep or large.";
    throw new InvalidArgument("MALFORMED_REQUEST", problem);
  }
}
