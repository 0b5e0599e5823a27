/** gRPC over a Unix socket, TCP or TLS. */

import { readFileSync } from "node:fs";
import type { SecureClientSessionOptions } from "node:http2";
import { createConnection, isIP } from "node:net";
import { connect as connectTls } from "node:tls";
import { urlToHttpOptions } from "node:url";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import type { Connection } from "../channel.js";
import { FailedPrecondition, InvalidArgument } from "../errors.js";
import { MAX_REQUEST_BYTES } from "../status.js";
import type { Endpoint } from "./launch.js";

const KEEPALIVE_MS = 120_000;

/** The paths of PEM files. With no `ca`, the usual public roots are trusted. */
export interface Tls {
  ca?: string;
  key?: string;
  certificate?: string;
}

/** `once` is for a port that is the daemon's only while it runs. */
export function connect(
  { address, token }: Endpoint,
  { tls, once }: { tls?: Tls; once?: boolean },
): Connection {
  const socket = /^unix:(?:\/\/)?(.+)/.exec(address)?.[1];
  const scheme = tls || address.startsWith("https://") ? "https" : "http";
  const baseUrl = socket
    ? "http://localhost"
    : `${scheme}://${address.replace(/^https?:\/\//, "")}`;
  if (!URL.canParse(baseUrl)) {
    const problem = "The address must be HOST:PORT, https://HOST:PORT or unix:PATH.";
    throw new InvalidArgument("INVALID_ADDRESS", problem);
  }
  const options: SecureClientSessionOptions = {
    createConnection: socket ? () => createConnection(socket) : once ? dialOnce() : dialHost(tls),
    // Node's default, 10 MB, would refuse other calls while a large request is being sent.
    maxSessionMemory: 1024,
  };
  const sessionManager = new Http2SessionManager(baseUrl, {}, options);
  const headers = token ? { authorization: `Bearer ${token.trim()}` } : undefined;
  return {
    transport: createGrpcTransport({ baseUrl, sessionManager, writeMaxBytes: MAX_REQUEST_BYTES }),
    headers,
    close: () => sessionManager.abort(),
  };
}

/**
 * Without probes, a stream from a host that has vanished would never end. They are TCP's: with
 * Connect's `pingIntervalMs`, a call after a pause hangs if the connection ends as it is checked.
 */
function dialHost(tls: Tls | undefined) {
  const files = { ca: pem(tls?.ca), key: pem(tls?.key), cert: pem(tls?.certificate) };
  return (url: URL) => {
    const [host, isSecure] = [urlToHttpOptions(url).hostname!, url.protocol === "https:"];
    const place = { host, port: Number(url.port || (isSecure ? 443 : 80)) };
    const servername = isIP(host) ? undefined : host;
    const socket = isSecure
      ? connectTls({ ...place, ...files, servername, ALPNProtocols: ["h2"] })
      : createConnection(place);
    return socket.setKeepAlive(true, KEEPALIVE_MS);
  };
}

/** Connect would reconnect by itself, and hand the token to any program that had taken the port. */
function dialOnce() {
  let dials = 0;
  return ({ hostname, port }: URL) => {
    if (dials++) throw new Error("the connection has ended.");
    return createConnection(Number(port), hostname);
  };
}

function pem(path: string | undefined): Buffer | undefined {
  try {
    return path ? readFileSync(path) : undefined;
  } catch (error) {
    const problem = `Cannot read ${path}: ${(error as NodeJS.ErrnoException).code}. Give a PEM file.`;
    throw new FailedPrecondition("FILE_UNUSABLE", problem);
  }
}
