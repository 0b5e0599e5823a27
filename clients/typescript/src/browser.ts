/** The client for a web page. It calls the listener that `ctxd ui` opens. */

import { createConnectTransport } from "@connectrpc/connect-web";
import { CoreClient } from "./client.js";

export * from "./index.js";

export interface ClientOptions {
  /** Such as http://127.0.0.1:7412. Default: the page's own origin. */
  address?: string;
  /** The token in the link that `ctxd ui` prints. */
  token: string;
  /** For each call that is not a stream, with its retries. Default: two minutes. 0: none. */
  timeoutMs?: number;
}

export class Client extends CoreClient {
  constructor({ address = "/", token, timeoutMs }: ClientOptions) {
    const transport = createConnectTransport({ baseUrl: address, useBinaryFormat: true });
    super(() => ({ transport, headers: { authorization: `Bearer ${token}` } }), timeoutMs);
  }
}
