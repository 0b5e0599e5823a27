import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { history, newDaemon } from "./daemons.js";

test("a base URL fits what is sent to it, until it is revoked", async (t) => {
  const upstream = createServer((request, response) => request.pipe(response));
  await once(upstream.listen(0, "127.0.0.1"), "listening");
  const { ctx } = newDaemon();
  t.after(() => (ctx.close(), upstream.close(), upstream.closeAllConnections()));
  const address = `http://127.0.0.1:${(upstream.address() as AddressInfo).port}/v1`;
  const url = await ctx.baseUrl(address, { window: 4000, maxOutput: 600, conversation: "task" });

  const body = JSON.stringify(history(20));
  const reply = await fetch(`${url}/chat/completions`, { method: "POST", body });
  assert.ok((await ctx.count((await reply.json()) as ReturnType<typeof history>)).tokens <= 3000);
  assert.equal((await ctx.conversation("task").history()).total, 41);

  assert.equal((await ctx.baseUrls()).baseUrls[0]?.url, url);
  assert.equal(await ctx.revokeBaseUrl(url), true);
  assert.deepEqual((await ctx.baseUrls()).baseUrls, []);
});
