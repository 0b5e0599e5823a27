/** The methods and options that the shared scenarios leave out. */

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Sight } from "../src/index.js";
import { history, newDaemon, newFolder } from "./daemons.js";

const { ctx } = newDaemon();

test("messages and texts are erased", async () => {
  const [chat, body] = [ctx.conversation("erased"), history(3)];
  await chat.prepare(body);
  await ctx.conversation("spared").prepare(history(1));
  await chat.redact(3);
  assert.deepEqual((await ctx.eraseText("part 0", { onlyIn: chat.id })).conversationIds, [chat.id]);
  const sent = JSON.stringify((await chat.prepare(body)).body);
  assert(!sent.includes("part 0") && !sent.includes("part 1") && sent.includes("part 2"));
  assert.deepEqual((await ctx.allowText("part 0")).conversationIds, [chat.id]);
});

test("options and learning reach the daemon", async () => {
  const chat = ctx.conversation("options");
  const content = `Why?\n${"error: a line\n".repeat(3000)}`;
  const body = { model: "gpt-4o", messages: [{ role: "user", content }] };
  await assert.rejects(chat.prepare(body, { budget: 2000, shortenUserText: false }), {
    reason: "CANNOT_FIT",
  });
  await chat.prepare(body, { budget: 2000, economy: true });
  await assert.rejects(ctx.fit(body, { conventions: { injectedTags: [" "] } }), {
    reason: "INVALID_CONVENTIONS",
  });
  await chat.reportError("prompt is too long: 1900 tokens > 1500 maximum", { status: 400 });
  assert.deepEqual([await chat.resetLearning(), await chat.resetLearning()], [true, false]);
});

test("a phrase is traced to its message, and a past turn is shown", async () => {
  const chat = ctx.conversation("traced");
  const first = await chat.prepare(history(1));
  assert.equal((await chat.prepare(history(2), { budget: 5000 })).budget, 5000);
  await assert.rejects(chat.prepare(history(2), { budget: 5 }));

  const { message, block, start, sight } = (await chat.trace("PART 1", { limit: 1 })).hits[0]!;
  assert.equal(sight, Sight.IN_PLACE);
  assert.equal((await chat.message(message!.key)).original!.index, 3);
  assert.equal((await chat.readBlock(message!.key, block, { start, limit: 9 })).text, "part 1 of");
  const turn = await chat.turn(1);
  assert.deepEqual(JSON.parse(new TextDecoder().decode(turn.request)), first.body);
  assert.deepEqual(await chat.turn(-1, { revision: first.revision }), turn);
  assert.equal((await chat.turn()).number, 2);
  assert.equal((await chat.marks()).refusals[0]!.reason, "CANNOT_FIT");
});

test("a named pin replaces its earlier text", async () => {
  const chat = ctx.conversation("pins");
  for (const text of ["Use tabs.", "Use spaces."]) await chat.pin(text, { name: "style" });
  assert.equal((await chat.describe()).pins.length, 1);
});

test("a conversation follows its workspace's rules", async () => {
  const workspace = newFolder();
  writeFileSync(join(workspace, "AGENTS.md"), "Use tabs.");
  const chat = ctx.conversation("ruled", { workspace });
  await chat.followRules();
  assert.match(JSON.stringify((await chat.prepare(history(1))).body), /Use tabs/);
});

test("excerpts, rules, models and summarisers are served", async () => {
  const workspace = newFolder();
  const edits = async () => (await ctx.editContext({ workspace })).edits.length;
  assert(await ctx.recordExcerpt("app.py", { oldText: "x = 1", newText: "x = 2" }, { workspace }));
  assert.equal(await edits(), 1);
  await ctx.clearEdits({ workspace });
  assert.equal(await edits(), 0);

  await assert.rejects(ctx.sendRules({ "a.md": "Use tabs." }), { reason: "RULES_ARE_ON_DISK" });
  assert.equal((await ctx.convertRulesFile({ workspace })).path, "");
  assert.equal((await ctx.models("gpt-4o", { limit: 2 })).models.length, 2);
  assert.equal((await ctx.budget("gpt-4o", { window: 4000, maxOutput: 600 })).tokens, 3000);
  assert((await ctx.summarisers()).names.includes("built-in"));
});
