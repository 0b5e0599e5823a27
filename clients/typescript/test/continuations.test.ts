/** A turn that sends only what is new gives what the whole body would have given. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { createConnection, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Channel } from "../src/channel.js";
import { Conversation } from "../src/conversation.js";
import { connect } from "../src/node/connect.js";
import { Client } from "../src/node/index.js";
import { endpointOf, history, newDaemon, newFolder } from "./daemons.js";

const { ctx, home } = newDaemon();
const text = (bytes: Uint8Array) => Buffer.from(bytes).toString();

async function stored(chat: Conversation) {
  return `[${(await chat.history()).messages.map(({ entry }) => text(entry)).join()}]`;
}

test("later turns and previews leave out what the daemon has", async (t) => {
  await ctx.status();
  let bytes = 0;
  const relay = createServer((near) => {
    const far = createConnection(endpointOf(home).address.replace("unix:", ""));
    near.on("data", (data) => (bytes += data.length)).on("close", () => far.destroy());
    near
      .on("error", () => {})
      .pipe(far.on("error", () => {}))
      .pipe(near);
  });
  const path = join(newFolder(), "relay.sock");
  await once(relay.listen(path), "listening");
  const client = new Client({ address: `unix:${path}` });
  t.after(() => (client.close(), relay.close()));
  const chat = client.conversation("short");
  await chat.prepare(history(40));
  const sent = async (call: Promise<unknown>) => {
    bytes = 0;
    await call;
    return bytes;
  };
  assert((await sent(chat.prepare(history(41)))) < 2000);
  assert((await sent(chat.prepare(history(42), { dryRun: true }))) < 2000);
  await assert.rejects(chat.prepare(history(42), { budget: 2 }), { reason: "CANNOT_FIT" });
  await chat.fork("short-fork");
  assert((await sent(chat.prepare(history(42)))) < 2000);
  await ctx.conversation(chat.id).prepare(history(1));
  assert((await sent(chat.prepare(history(43)))) > 40_000);
  assert((await sent(chat.prepare(history(44)))) < 2000);
});

test("whatever a host does to its history, it gets what the bytes get", async () => {
  let [chat, twin] = [ctx.conversation("ours"), ctx.conversation("twin")];
  const [body, date] = [history(12), new Date(0)];
  const messages = body.messages as object[];
  const block: Record<string, unknown> = { type: "text", text: "a" };
  const changes = [
    () => messages.splice(2, 1, { role: "user", content: [block] }),
    () => (block.text = "half \ud83d"),
    () => (block.extra = [[1], 2]),
    () => (block.extra = [[1, 2]]),
    () => (block.extra = { 0: [1, 2] }),
    () => (block.extra = { a: 1, b: 1 }),
    () => (block.extra = { a: true, b: 1 }),
    () => (block.extra = { b: 1, a: true }),
    () => (block.extra = date),
    () => date.setTime(1000),
    () => delete block.extra,
    () => (block.toJSON = () => ({ type: "text", text: date.toJSON() })),
    () => date.setTime(2000),
    () => Object.assign(messages[0]!, { content: "Fix the lexer." }),
    () => (messages.length -= 4),
    () => (body.model = "gpt-4"),
    () => Promise.all([chat, twin].map(({ id }) => ctx.conversation(id).prepare(history(1)))),
    async () => ([chat, twin] = [await chat.fork("ours-fork"), await twin.fork("twin-fork")]),
    async () => process.kill((await ctx.status()).pid, "SIGKILL"),
    () => Promise.all([chat.delete(), twin.delete()]),
  ];
  for (const change of changes) {
    await change();
    messages.push(...history(1).messages.slice(1));
    for (const dryRun of [true, false]) {
      const options = { budget: 3000, dryRun };
      const ours = await chat.prepare(body, options);
      const theirs = await twin.prepare(Buffer.from(JSON.stringify(body)), options);
      assert.deepEqual(JSON.parse(JSON.stringify(ours.body)), JSON.parse(text(theirs.body)));
      assert.deepEqual(ours.report, theirs.report);
    }
    assert.equal(await stored(chat), await stored(twin), String(change));
  }
});

test("a turn is of the history as it was at the call, even when it is sent again whole", async () => {
  for (const rival of [false, true]) {
    const [chat, body] = [ctx.conversation(`in flight ${rival}`), history(3)];
    await chat.prepare(history(2));
    if (rival) await ctx.conversation(chat.id).prepare(history(1));
    const turn = chat.prepare(body);
    body.messages[2]!.content = body.messages[6]!.content = "Stop.";
    await turn;
    assert.equal(await stored(chat), JSON.stringify(history(3).messages));
    await chat.prepare(body);
    assert.equal(await stored(chat), JSON.stringify(body.messages));
  }
});

test("turns in flight together each get their own history", async () => {
  const chat = ctx.conversation("together");
  await chat.prepare(history(4));
  for (const round of ["a", "b", "c"]) {
    const bodies = [6, 2, 5].map(history);
    for (const [at, { messages }] of bodies.entries()) messages[4]!.content = round.repeat(at + 1);
    const turns = await Promise.all(bodies.map((body) => chat.prepare(body)));
    for (const [at, { report }] of turns.entries()) {
      assert.equal(report.tokensBefore, (await ctx.count(bodies[at]!)).tokens);
    }
  }
});

test("the whole body has only the time that the continuation left", async (t) => {
  await ctx.status();
  const connection = connect(endpointOf(home), {});
  t.after(() => connection.close!());
  const limits: number[] = [];
  const channel = new Channel(() => ({
    transport: {
      ...connection.transport,
      async unary(method, signal, timeoutMs, headers, request) {
        limits.push(timeoutMs!);
        await sleep(50);
        return connection.transport.unary(method, signal, timeoutMs, headers, request);
      },
    },
  }));
  const chat = new Conversation(channel, "time");
  await chat.prepare(history(1));
  await ctx.conversation(chat.id).delete();
  await chat.prepare(history(2), { timeoutMs: 60_000 });
  assert.equal(limits.length, 3);
  assert(limits[2]! <= 59_960);
});

test("a history that is too large for one request goes in pieces", async () => {
  const [chat, body] = [ctx.conversation("large"), history(1)];
  await chat.prepare(body);
  for (const turn of [0, 1, 2]) {
    const url = `https://example.com/${turn}/${"a".repeat(23_000_000)}`;
    const content = [{ type: "image_url", image_url: { url } }];
    (body.messages as object[]).push(
      { role: "assistant", content: "Next." },
      { role: "user", content },
    );
  }
  assert.equal((await chat.prepare(body)).report.messagesAfter, 9);
  process.kill((await ctx.status()).pid, "SIGKILL");
  body.messages.push(...history(1).messages.slice(1));
  assert.equal((await chat.prepare(body)).report.messagesAfter, 11);
  assert.equal((await chat.history({ limit: 1 })).total, 11);
  await chat.delete();
});
