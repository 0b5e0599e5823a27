/**
 * Carries calls to the daemon, and finds it again if it has gone.
 *
 * A call whose connection fails is sent again on a new one, which is safe because each call that
 * changes something is idempotent or carries a request id. A stream that has begun is not resumed.
 */

import type {
  DescMessage,
  DescMethodStreaming,
  DescMethodUnary,
  DescService,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import { type Client, makeAnyClient, type Transport } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";
import { CtxdError } from "./errors.js";
import { DaemonService } from "./gen/ctxd/v1/daemon_pb.js";
import { tooSlow, translate } from "./status.js";

const RETRY_DELAYS_MS = [0, 100, 500, 1000];

export interface CallOptions {
  /** Cancels the call, which then throws the signal's reason. */
  signal?: AbortSignal;
  /** Default: the client's for a call with one reply, and none for a stream. 0: none. */
  timeoutMs?: number;
}

/** Some fields of a request, all optional. The request's own type documents them. */
export type Options<Request, Field extends keyof Request> = Partial<Pick<Request, Field>> &
  CallOptions;

export interface Connection {
  transport: Transport;
  /** Sent with every call. */
  headers?: Record<string, string>;
  close?(): void;
}

/** Finds the daemon. It is called on first use, and again whenever a connection is lost. */
export type Dial = () => Connection | Promise<Connection>;

export class Channel {
  readonly #dial: Dial;
  readonly #timeoutMs: number;
  #dialling: Promise<Connection> | undefined;
  #connection: Connection | undefined;
  #closing = new AbortController();
  #queue: Promise<unknown> = Promise.resolve();

  constructor(dial: Dial, timeoutMs = 120_000) {
    this.#dial = dial;
    this.#timeoutMs = timeoutMs;
  }

  async unary<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
    { signal, timeoutMs = this.#timeoutMs }: CallOptions = {},
  ): Promise<MessageShape<O>> {
    const reply = await this.#retrying(signal, timeoutMs, ({ transport, headers }, left) =>
      transport.unary(method, signal, left, headers, request),
    );
    return reply.message;
  }

  /**
   * Sends a series of requests that continue each other, and gives the last reply. If the daemon
   * cannot continue, the next series is sent in the time that is left.
   */
  async continuing<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    series: Iterable<MessageInitShape<I>>[],
    { signal, timeoutMs = this.#timeoutMs }: CallOptions = {},
  ): Promise<MessageShape<O>> {
    const left = countdown(timeoutMs);
    let reply!: MessageShape<O>;
    let failure: unknown;
    for (const requests of series) {
      try {
        for (const request of requests) {
          reply = await this.unary(method, request, { signal, timeoutMs: left() ?? 0 });
        }
        return reply;
      } catch (error) {
        if (!(error instanceof CtxdError && error.reason === "CANNOT_CONTINUE")) throw error;
        failure = error;
      }
    }
    throw failure;
  }

  /** As `unary`, once every earlier `inOrder` call has ended. The wait is part of its time. */
  inOrder<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
    { signal, timeoutMs = this.#timeoutMs }: CallOptions = {},
  ): Promise<MessageShape<O>> {
    const [earlier, closing, left] = [this.#queue, this.#closing.signal, countdown(timeoutMs)];
    const sent = within(earlier, signal, left()).then(() => {
      closing.throwIfAborted();
      return this.unary(method, request, { signal, timeoutMs: left() ?? 0 });
    });
    this.#queue = sent.catch(() => earlier);
    return sent;
  }

  /** Wait for the caller's own work, such as reading a source, for as long as a call may take. */
  wait<T>(work: Promise<T>, { signal, timeoutMs = this.#timeoutMs }: CallOptions = {}): Promise<T> {
    const closing = this.#closing.signal;
    return within(work, AbortSignal.any([closing, signal ?? closing]), timeoutMs);
  }

  /** It starts when the first reply is asked for. Leaving the loop cancels it. */
  async *stream<I extends DescMessage, O extends DescMessage>(
    method: DescMethodStreaming<I, O>,
    request: MessageInitShape<I>,
    { signal, timeoutMs = 0 }: CallOptions = {},
  ): AsyncGenerator<MessageShape<O>, void> {
    const leaving = new AbortController();
    const stop = AbortSignal.any([leaving.signal, this.#closing.signal, signal ?? leaving.signal]);
    // The transport's own timer would outlive a loop that is left, and keep Node running.
    const timer = after(timeoutMs, () => leaving.abort(tooSlow()));
    try {
      const [replies, first] = await this.#retrying(stop, 0, async ({ transport, headers }) => {
        const requests = createAsyncIterable([request]);
        const response = await transport.stream(method, stop, undefined, headers, requests);
        const replies = response.message[Symbol.asyncIterator]();
        return [replies, await replies.next()] as const;
      });
      for (let next = first; !next.done; next = await replies.next()) yield next.value;
    } catch (error) {
      stop.throwIfAborted();
      throw translate(error);
    } finally {
      clearTimeout(timer);
      leaving.abort();
    }
  }

  /** The requests cannot be read twice, so the daemon is first brought up by a call that can. */
  async upload<I extends DescMessage, O extends DescMessage>(
    method: DescMethodStreaming<I, O>,
    requests: AsyncIterable<MessageInitShape<I>>,
    { signal, timeoutMs = this.#timeoutMs }: CallOptions = {},
  ): Promise<MessageShape<O>> {
    const left = countdown(timeoutMs);
    await this.unary(DaemonService.method.getStatus, {}, { signal, timeoutMs });
    const leaving = new AbortController();
    const stop = AbortSignal.any([leaving.signal, this.#closing.signal, signal ?? leaving.signal]);
    // A failure to read the source is the caller's own error, not the connection's.
    async function* source() {
      try {
        yield* requests;
      } catch (error) {
        leaving.abort(error);
      }
    }
    try {
      const { transport, headers } = this.#connection ?? (await this.#connect(stop, left()));
      const response = await transport.stream(method, stop, left(), headers, source());
      const replies: MessageShape<O>[] = [];
      for await (const reply of response.message) replies.push(reply);
      if (!replies[0]) throw new Error("it sent no reply.");
      return replies[0];
    } catch (error) {
      stop.throwIfAborted();
      throw translate(error);
    } finally {
      leaving.abort();
    }
  }

  service<S extends DescService>(service: S): Client<S> {
    return makeAnyClient(service, (method) => (request: never, options?: CallOptions) => {
      if (method.methodKind === "unary") return this.unary(method, request, options);
      return method.methodKind === "client_streaming"
        ? this.upload(method, request, options)
        : this.stream(method, request, options);
    }) as Client<S>;
  }

  close(): void {
    this.#closing.abort();
    this.#closing = new AbortController();
    this.#connection?.close?.();
    this.#connection = undefined;
  }

  async #retrying<T>(
    signal: AbortSignal | undefined,
    timeoutMs: number,
    send: (connection: Connection, leftMs: number | undefined) => Promise<T>,
  ): Promise<T> {
    const closing = this.#closing.signal;
    const left = countdown(timeoutMs);
    for (let tries = 0; ; tries++) {
      signal?.throwIfAborted();
      closing.throwIfAborted();
      const connection = this.#connection ?? (await this.#connect(signal, left()));
      try {
        return await send(connection, left());
      } catch (error) {
        signal?.throwIfAborted();
        closing.throwIfAborted();
        const failure = translate(error);
        if (failure.reason !== "UNREACHABLE") throw failure;
        // It is not closed here: other calls may still be draining on it.
        if (this.#connection === connection) this.#connection = undefined;
        const delay = RETRY_DELAYS_MS[tries];
        if (delay === undefined || delay >= (left() ?? Infinity)) throw failure;
        await within(new Promise((resolve) => setTimeout(resolve, delay)), signal);
      }
    }
  }

  /** Calls that arrive together share one dial, which goes on if one of them gives up. */
  #connect(signal: AbortSignal | undefined, timeoutMs: number | undefined): Promise<Connection> {
    this.#dialling ??= Promise.resolve()
      .then(this.#dial)
      .then((connection) => (this.#connection = connection))
      .finally(() => (this.#dialling = undefined));
    return this.wait(this.#dialling, { signal, timeoutMs: timeoutMs ?? 0 });
  }
}

/** A timer that is set for longer, as for `Infinity`, fires at once. */
function isLimit(timeoutMs = 0): boolean {
  return timeoutMs > 0 && timeoutMs < 2 ** 31 - 1;
}

function after(timeoutMs: number | undefined, expire: () => void) {
  return isLimit(timeoutMs) ? setTimeout(expire, timeoutMs) : undefined;
}

/** Gives the milliseconds that are left, at least 1; or nothing if there is no time-out. */
function countdown(timeoutMs: number): () => number | undefined {
  const deadline = performance.now() + timeoutMs;
  return () =>
    isLimit(timeoutMs) ? Math.max(1, Math.ceil(deadline - performance.now())) : undefined;
}

export function newRequestId(): string {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

export function within<T>(work: Promise<T>, signal?: AbortSignal, timeoutMs?: number): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = after(timeoutMs, () => reject(tooSlow()));
    const abort = () => {
      clearTimeout(timer);
      reject(signal?.reason as Error);
    };
    if (signal?.aborted) abort();
    signal?.addEventListener("abort", abort);
    void work.then(resolve, reject).finally(() => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    });
  });
}
