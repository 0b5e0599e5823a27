import { resolve } from "node:path";
import { type BaseUrlOptions, CoreClient } from "../client.js";
import { connect, type Tls } from "./connect.js";
import { ensure } from "./launch.js";

export * from "../index.js";
export type { Tls };

export interface ClientOptions {
  /** HOST:PORT, https://HOST:PORT or unix:PATH. Default: CTXD_ADDRESS, unless `home` is given. */
  address?: string;
  /** The bearer token for `address`. Default: CTXD_TOKEN. */
  token?: string;
  /** Default: the files in CTXD_TLS_CA, CTXD_TLS_CLIENT_KEY and CTXD_TLS_CLIENT_CERT. */
  tls?: Tls;
  /** The folder of the daemon's state. Default: CTXD_HOME, else the user's data folder. */
  home?: string;
  /** The ctxd program, or a program and its arguments. Default: CTXD_EXECUTABLE, else ctxd. */
  command?: string | readonly string[];
  /** For each call that is not a stream, with its retries. Default: two minutes. 0: none. */
  timeoutMs?: number;
}

/** A connection to ctxd, made on first use: to an address, or else to the user's own daemon. */
export class Client extends CoreClient {
  constructor(options: ClientOptions = {}) {
    const { env } = process;
    const home = options.home ? resolve(options.home) : undefined;
    const address = options.address || (home ? "" : env.CTXD_ADDRESS);
    const token = options.token || env.CTXD_TOKEN;
    const tls = options.tls ?? tlsFrom(env);
    const command = [options.command ?? (env.CTXD_EXECUTABLE || "ctxd")].flat();
    super(
      async () =>
        address
          ? connect({ address, token }, { tls })
          : connect(await ensure(command, home), { once: true }),
      options.timeoutMs,
    );
  }

  override baseUrl(upstream: string, options: BaseUrlOptions = {}): Promise<string> {
    return super.baseUrl(upstream, { ownerPid: process.pid, ...options });
  }

  protected override root(workspace: string | undefined): string | undefined {
    return !workspace || workspace.startsWith("file://") ? workspace : resolve(workspace);
  }
}

function tlsFrom(env: NodeJS.ProcessEnv): Tls | undefined {
  const { CTXD_TLS_CA: ca, CTXD_TLS_CLIENT_KEY: key, CTXD_TLS_CLIENT_CERT: certificate } = env;
  return ca || key || certificate ? { ca, key, certificate } : undefined;
}
