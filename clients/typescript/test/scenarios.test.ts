/** Runs clients/scenarios.json. clients/README.md gives the format. */

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import {
  Client,
  CondensationState,
  type CondenseEvent,
  CtxdError,
  type Edit,
  type Fitted,
} from "../src/node/index.js";
import { newFolder } from "./daemons.js";

type Fields = Record<string, unknown>;
type Action = {
  do: string;
  with?: Fields;
  expect?: Fields;
  error?: Fields;
  save?: Record<string, string>;
};
type Step = Action | { times: number; steps: Step[] };
type Texts =
  "text" | "model" | "path" | "output" | "tool" | "pattern" | "id" | "name" | "summariser";
type Given = Record<Texts | "answer" | "role" | "content", string> &
  Record<"status" | "budget" | "input_tokens" | "line", number> &
  Record<"fitted" | "append", boolean> &
  Edit & { arguments: Fields; source: "read" };

const BOUNDS: Record<string, (value: never, bound: never) => boolean> = {
  min: (value: number, bound: number) => value >= bound,
  max: (value: number, bound: number) => value <= bound,
  has: (value: string, bound: string) => value.includes(bound),
  lacks: (value: string, bound: string) => !value.includes(bound),
};

const ctx = new Client();
after(() => ctx.stop());

function actions(name: string): Record<string, (given: Given) => unknown> {
  const workspace = newFolder();
  const chat = ctx.conversation(name, { workspace });
  const body = { model: "gpt-4o", messages: [] as { role: string; content: string }[] };
  let last: Fitted<typeof body>;
  let sent = 0;

  function keep(fitted: typeof last) {
    last = fitted;
    const texts = fitted.body.messages.map((message) => message.content);
    return { tokens: fitted.tokens, messages: texts.length, text: texts.join("\n") };
  }

  async function follow(events: AsyncIterable<CondenseEvent>, answer?: string) {
    let [text, state] = ["", ""];
    for await (const event of events) {
      text += event.text;
      if (event.result) state = word(event.result.state);
      if (!event.prompt) continue;
      if (!answer) return { text, state: "left" };
      await chat.answerPrompt(event, answer);
    }
    return { text, state };
  }

  return {
    say: ({ role, content }) => body.messages.push({ role, content }),
    write_file: ({ path, text }) => writeFileSync(join(workspace, path), text),
    kill: async () => process.kill((await ctx.status()).pid, "SIGKILL"),
    count_text: ({ text, model }) => ctx.countText(text, { model }),
    count: ({ fitted }) => ctx.count(fitted ? last.body : body),
    limits: ({ model }) => ctx.limits(model),
    classify_error: ({ text, status }) => ctx.classifyError(text, { status }),
    prepare: async ({ budget, append }) => {
      const request = append ? { ...body, messages: body.messages.slice(sent) } : body;
      const fitted = await chat.prepare(request, {
        budget,
        appendSince: append ? last.revision : 0,
      });
      sent = body.messages.length;
      return keep(fitted);
    },
    fit: async ({ budget }) => keep(await ctx.fit(body, { budget })),
    record_usage: ({ input_tokens }) => chat.recordUsage(input_tokens),
    report_error: ({ text, status }) => chat.reportError(text, { status }),
    pin: ({ text }) => chat.pin(text),
    history: () => chat.history(),
    offload: ({ output, tool }) => chat.offload(output, { tool }),
    grep: ({ pattern, id }) => chat.grep(pattern, { id }),
    call_tool: async (call) => ({ text: await chat.callTool(call.name, call.arguments) }),
    record_file: ({ path, source }) => chat.recordFile(path, source),
    file_states: () => chat.fileStates(),
    record_edit: async ({ path, before, changes }) => ({
      recorded: await ctx.recordEdit(path, { before, changes, workspace }),
    }),
    edit_context: ({ path, line }) => ctx.editContext({ path, line, workspace }),
    condense: ({ summariser }) => follow(chat.condense({ summariser })),
    watch_condensation: ({ answer }) => follow(chat.watchCondensation(), answer),
    cancel_condensation: async () => ({ state: word((await chat.cancelCondensation()).state) }),
  };
}

function word(state: CondensationState): string {
  return CondensationState[state].toLowerCase();
}

function expand(value: unknown, saved: Fields): unknown {
  if (Array.isArray(value)) return value.map((each) => expand(each, saved));
  if (typeof value !== "object" || !value) return value;
  const { $repeat, times, $join, $saved } = value as Record<string, string | undefined>;
  const copy = (_: unknown, number: number) => $repeat!.replaceAll("#", String(number));
  if ($repeat) return Array.from({ length: Number(times) }, copy).join("");
  if ($join) return (expand($join, saved) as string[]).join("");
  if ($saved) return saved[$saved];
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, expand(each, saved)]));
}

async function run(step: Step, host: ReturnType<typeof actions>, saved: Fields): Promise<void> {
  if ("steps" in step) {
    for (let round = 0; round < step.times; round++) {
      for (const each of step.steps) await run(each, host, saved);
    }
    return;
  }
  let result: unknown;
  try {
    result = await host[step.do]!(expand(step.with ?? {}, saved) as Given);
    assert(!step.error, `${step.do} did not fail`);
  } catch (error) {
    if (!(step.error && error instanceof CtxdError)) throw error;
    result = { code: error.code, reason: error.reason, ...error.details };
  }
  const field = (name: string) =>
    (result as Fields)[name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase())];
  const expected = expand(step.error ?? step.expect ?? {}, saved) as Fields;
  for (const [name, wanted] of Object.entries(expected)) {
    const holds = ([kind, bound]: [string, unknown]) =>
      BOUNDS[kind]!(field(name) as never, bound as never);
    const passed =
      wanted instanceof Object ? Object.entries(wanted).every(holds) : field(name) === wanted;
    assert(passed, `${name} is ${String(field(name)).slice(0, 200)} in ${JSON.stringify(step)}`);
  }
  for (const [name, key] of Object.entries(step.save ?? {})) saved[key] = field(name);
}

const scenarios = JSON.parse(readFileSync("../scenarios.json", "utf8")) as Record<string, Step[]>;
for (const [name, steps] of Object.entries(scenarios)) {
  test(name, () => run({ times: 1, steps }, actions(name), {}));
}
