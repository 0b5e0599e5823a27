/** A call with one reply, straight on HTTP/2: Connect's transport nearly doubles a turn's time. */

import { type ClientHttp2Stream, constants, type IncomingHttpHeaders } from "node:http2";
import {
  create,
  type DescMessage,
  fromBinary,
  type Message,
  type MessageInitShape,
  toBinary,
} from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import type { Http2SessionManager } from "@connectrpc/connect-node";
import { findTrailerError } from "@connectrpc/connect/protocol-grpc";
import { type Unary, within } from "../channel.js";
import { type ModelRequest, ModelRequestSchema } from "../gen/ctxd/v1/message_pb.js";
import { MAX_REQUEST_BYTES, malformed, tooLarge } from "../status.js";

// A message follows a byte that says whether it is compressed, and four that give its length.
const PREFIX_BYTES = 5;

export function unaryOn(session: Http2SessionManager, own?: Record<string, string>): Unary {
  const headers = { ...own, "content-type": "application/grpc", te: "trailers" };
  return async (method, request, signal, timeoutMs) => {
    const parts = framed(serialise(method.input, request));
    const started = session.request(
      "POST",
      `/${method.parent.typeName}/${method.name}`,
      headers,
      {},
    );
    try {
      const reply = await within(
        started.then((stream) => exchange(stream, parts)),
        signal,
        timeoutMs,
      );
      return fromBinary(method.output, reply);
    } catch (error) {
      started.then(
        (stream) => stream.close(constants.NGHTTP2_CANCEL),
        () => {},
      );
      throw error;
    }
  };
}

function serialise<I extends DescMessage>(schema: I, request: MessageInitShape<I>): Uint8Array[] {
  try {
    const message: Message & { request?: ModelRequest } = create(schema, request);
    const field = schema.fields.find((each) => each.message === ModelRequestSchema);
    if (!field || message.request?.form.case !== "body")
      return [toBinary(schema, message as never)];

    // `toBinary` would copy a body once for each level. Protobuf merges a message field that comes
    // twice, so the body can follow the rest as it is.
    const body = message.request.form.value;
    const rest = { ...message, request: { ...message.request, form: { case: undefined } } };
    const inner = opening(ModelRequestSchema.field.body.number, body.length);
    return [
      toBinary(schema, rest as never),
      opening(field.number, inner.length + body.length),
      inner,
      body,
    ];
  } catch (error) {
    throw malformed((error as Error).message);
  }
}

function opening(field: number, length: number): Uint8Array {
  return new BinaryWriter().tag(field, WireType.LengthDelimited).uint32(length).finish();
}

function framed(parts: Uint8Array[]): Uint8Array[] {
  const size = parts.reduce((sum, part) => sum + part.length, 0);
  if (size > MAX_REQUEST_BYTES) throw tooLarge();
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(size, 1);
  return [prefix, ...parts];
}

function exchange(stream: ClientHttp2Stream, parts: Uint8Array[]): Promise<Uint8Array> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    // An error with no reply has its status in the headers.
    let status: IncomingHttpHeaders = {};
    stream.on("response", (headers) => (status = headers));
    stream.on("trailers", (trailers: IncomingHttpHeaders) => (status = trailers));
    stream.on("data", (chunk: Buffer) => chunks.push(chunk));
    const finish = () => {
      if (status["grpc-status"] === "0" && chunks.length) {
        return resolve(Buffer.concat(chunks).subarray(PREFIX_BYTES));
      }
      const fields = Object.entries(status).filter(([name]) => name.startsWith("grpc-"));
      const error = findTrailerError(new Headers(fields as [string, string][]));
      reject(error ?? new Error("the call ended with no gRPC status."));
    };
    stream.once("end", finish).once("error", reject);
    stream.once("close", () => stream.readableEnded || finish());

    stream.cork();
    for (const part of parts) stream.write(part);
    stream.end();
  });
}
