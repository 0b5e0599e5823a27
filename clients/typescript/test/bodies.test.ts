import assert from "node:assert/strict";
import { createReadStream, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import type Anthropic from "@anthropic-ai/sdk";
import { create } from "@bufbuild/protobuf";
import OpenAI from "openai";
import { Dialect, PromptSchema, Role } from "../src/gen/ctxd/v1/message_pb.js";
import { CannotFit } from "../src/node/index.js";
import { history, newDaemon, newFolder } from "./daemons.js";

const { ctx } = newDaemon();
const text = (bytes: Uint8Array) => Buffer.from(bytes).toString();

test("the SDKs' request types go in and come out with no cast", async () => {
  const claude: Anthropic.MessageCreateParamsNonStreaming = {
    model: "claude-sonnet-4-5",
    max_tokens: 1000,
    messages: [{ role: "user", content: "Hello" }],
    tools: await ctx.contextTools("anthropic"),
  };
  const responses: OpenAI.Responses.ResponseCreateParamsStreaming = {
    model: "gpt-5",
    stream: true,
    input: [{ role: "user", content: "Hello" }],
    tools: await ctx.contextTools("openai-responses"),
  };
  const fitted: [typeof claude, typeof responses] = [
    (await ctx.conversation("claude").prepare(claude)).body,
    (await ctx.fit(responses)).body,
  ];
  assert.deepEqual(fitted, [claude, responses]);
  assert.equal((await ctx.count(responses)).dialect, Dialect.OPENAI_RESPONSES);
});

test("a cut body shares the host's messages, and the original is as it was", async () => {
  const body = history(20);
  const fitted = await ctx.conversation("shares").prepare(body, { budget: 3000 });
  assert.equal(fitted.body.messages.at(-1), body.messages.at(-1));
  assert.deepEqual(body, history(20));
  const asBytes = await ctx
    .conversation("shares")
    .prepare(Buffer.from(JSON.stringify(body)), { budget: 3000 });
  assert.deepEqual(JSON.parse(text(asBytes.body)), fitted.body);
});

test("a history that changes during a turn, or after it, leaves the fitted body alone", async () => {
  for (const budget of [2000, 50_000]) {
    const chat = ctx.conversation(`changing ${budget}`);
    for (const send of [chat.prepare.bind(chat), ctx.fit.bind(ctx)]) {
      const [body, wanted] = [history(20), await send(history(20), { budget })];
      const turn = send(body, { budget });
      body.messages.shift();
      const fitted = await turn;
      body.messages.push({ role: "assistant", content: "Done." });
      assert.deepEqual(fitted.body, wanted.body);
    }
  }
});

test("a body with toJSON comes back as its JSON", async () => {
  assert.deepEqual((await ctx.fit({ toJSON: () => history(1) })).body, history(1));
});

test("typed messages come back typed", async () => {
  const blocks = [{ kind: { case: "text", value: "Hello" } } as const];
  const prompt = create(PromptSchema, { messages: [{ role: Role.USER, blocks }] });
  assert.deepEqual((await ctx.fit(prompt, { model: "gpt-4o" })).body.messages, prompt.messages);
});

test("half an emoji survives a turn", async () => {
  const body = { model: "gpt-4o", messages: [{ role: "user", content: "cut \ud83d" }] };
  const chat = ctx.conversation("half");
  await chat.prepare(body);
  assert.deepEqual(JSON.parse(text((await chat.history()).messages[0]!.entry)), body.messages[0]);
  assert((await ctx.countText("cut \ud83d")).tokens > 1);
});

test("bad input is refused with a reason", async () => {
  const [chat, circular] = [ctx.conversation("bad"), { messages: [] as unknown[] }];
  circular.messages.push(circular);
  for (const body of [circular, { messages: [1n] }, null as never]) {
    await assert.rejects(chat.prepare(body), { reason: "MALFORMED_REQUEST" });
  }
  await assert.rejects(chat.prepare(history(1), { budget: 0.5 }), { reason: "MALFORMED_REQUEST" });
  await assert.rejects(ctx.count(history(1), { dialect: "x" as never }), {
    reason: "UNKNOWN_DIALECT",
  });
  await assert.rejects(ctx.count(new Uint8Array(65 * 2 ** 20)), { reason: "REQUEST_TOO_LARGE" });
  await assert.rejects(chat.prepare(history(1), { budget: 2 }), CannotFit);
});

test("an SDK's error is read with its status and its body", async () => {
  const error = { message: "Too long.", code: "context_length_exceeded" };
  const thrown = (status: number) => OpenAI.APIError.generate(status, { error }, "", new Headers());
  assert((await ctx.classifyError(thrown(400))).overflow);
  assert(!(await ctx.classifyError(new Error("Too long."))).overflow);
});

test("usage names the handle's own last turn, and a dry run is no turn", async () => {
  const chat = ctx.conversation("usage");
  const own = await chat.prepare(history(1));
  await chat.prepare(history(2), { dryRun: true });
  await ctx.conversation("usage").prepare(history(3));
  const recorded = await chat.recordUsage({ usage: { prompt_tokens: own.tokens + 1 } });
  assert.deepEqual([recorded.predictedTokens, recorded.inputTokens], [own.tokens, own.tokens + 1]);
});

test("a fork's handle has the last turn of the one that it came from", async () => {
  const chat = ctx.conversation("parent");
  const own = await chat.prepare(history(1));
  const fork = await chat.fork("parent-fork");
  await ctx.conversation(fork.id).prepare(history(3));
  assert.equal((await fork.recordUsage(own.tokens)).predictedTokens, own.tokens);
});

test("a stateless condensation ends with the body to send", async () => {
  let body;
  for await (const event of ctx.condense(history(20), { keepLast: 4 })) body = event.body;
  assert(body && body.messages.length < 10);
  assert.deepEqual(body.messages.slice(-4), history(20).messages.slice(-4));
});

test("a stream is offloaded, and its own failure is the error", async () => {
  const [chat, log] = [ctx.conversation("stream"), join(newFolder(), "log")];
  await assert.rejects(chat.offload(createReadStream(log)), { code: "ENOENT" });
  async function* broken() {
    yield await Promise.resolve("start");
    throw new RangeError();
  }
  await assert.rejects(chat.offload(broken()), RangeError);
  writeFileSync(log, `${"line\n".repeat(50_000)}end`);
  const { id } = await chat.offload(createReadStream(log));
  assert.equal(text((await chat.tail(id, { lines: 1 })).data), "end");
  assert.equal(text((await chat.read(id, { offset: 5, limit: 4 })).data), "line");
  assert.deepEqual(await chat.grant("child"), [id]);
  assert.equal((await ctx.conversation("child").listContext()).total, 1);
});

test("pins, forks and deletion", async () => {
  const chat = ctx.conversation("pins");
  await chat.prepare(history(3));
  const pin = await chat.pin({ message: -2 });
  const fork = await chat.fork("pins-fork");
  assert(await chat.unpin(pin));
  assert.deepEqual(
    [(await chat.describe()).pins.length, (await fork.describe()).pins.length],
    [0, 1],
  );
  assert.deepEqual([await fork.delete(), await fork.delete()], [true, false]);
});

test("a relative workspace, an unsaved buffer and ranges made of getters, as in VS Code", async () => {
  const workspace = relative(".", newFolder());
  writeFileSync(join(workspace, "a.ts"), "let a");
  const chat = ctx.conversation("editor", { workspace });
  await chat.recordFile("a.ts");
  await chat.reportFileChange("a.ts", { content: "let b" });
  assert.deepEqual(await chat.takeRecentlyModified(), ["a.ts"]);
  assert.match(await chat.fileNotice(), /a\.ts/);

  class Range {
    get start() {
      return { line: 0, character: 4 };
    }
    get end() {
      return { line: 0, character: 5 };
    }
  }
  const changes = [{ range: new Range(), text: "total" }];
  await ctx.recordEdit("a.ts", { workspace, before: "let a = 1\n", changes });
  assert.match((await ctx.editContext({ workspace })).markdown, /let total = 1/);
});

test("keystrokes that are not awaited stay in order", async () => {
  const [workspace, typed] = [newFolder(), "the quick brown fox jumps over the lazy dog"];
  void ctx.recordEdit("a.txt", { workspace, before: "" });
  for (const [character, text] of [...typed].entries()) {
    const at = { line: 0, character };
    void ctx.recordEdit("a.txt", { workspace, changes: [{ range: { start: at, end: at }, text }] });
  }
  assert.match((await ctx.editContext({ workspace })).markdown, new RegExp(typed));
});

test("Bedrock's bytes are counted, and come back as bytes in a message that ctxd rewrote", async () => {
  const bytes = Buffer.from("Plain words, and many of them. ".repeat(100));
  const document = (source: Uint8Array | string) => ({
    document: { format: "txt", name: "notes", source: { bytes: source } },
  });
  const body = (source: Uint8Array | string) => ({
    modelId: "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    messages: [{ role: "user", content: [{ text: "Read this." }, document(source)] }],
  });
  const counted = await ctx.count(body(bytes));
  assert.equal(counted.dialect, Dialect.BEDROCK_CONVERSE);
  assert.equal(counted.tokens, (await ctx.count(body(bytes.toString("base64")))).tokens);

  const chat = ctx.conversation("bedrock");
  await chat.pin("Never push to main.");
  const rewritten = async (source: Uint8Array | string) =>
    (await chat.prepare(body(source), { dialect: "bedrock-converse" })).body.messages[0]!.content;
  const [, first, pin] = await rewritten(bytes);
  assert.deepEqual(first, document(new Uint8Array(bytes)));
  assert.match(JSON.stringify(pin), /Never push/);
  assert.deepEqual((await rewritten(bytes))[1], first);
  bytes.write("Other");
  assert.deepEqual((await rewritten(bytes))[1], document(new Uint8Array(bytes)));
  assert.deepEqual((await rewritten("aGk="))[1], document("aGk="));
});

test("cache markers go into copies, and a body that comes back gets no more", async () => {
  const chat = ctx.conversation("markers");
  const messages = [{ role: "user", content: "Hello" }];
  const original = { model: "claude-sonnet-4-5", system: "Be brief.", messages };
  const before = structuredClone(original);
  let body = original;
  for (const expected of [2, 3, 4, 4]) {
    const { body: fitted } = await chat.prepare(body, { cache: true });
    assert.equal(JSON.stringify(fitted).split("cache_control").length - 1, expected);
    assert.match(JSON.stringify([fitted.system, fitted.messages.at(-1)]), /(cache_control.*){2}/);
    const reply = { role: "assistant", content: "Some words. ".repeat(500) };
    body = { ...fitted, messages: [...fitted.messages, reply, ...messages] };
  }
  assert.deepEqual(original, before);
});
