// An agent for `ctxd run`: it sends the request in a file, and then each line that is typed.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const request = JSON.parse(readFileSync(process.argv[2], "utf8"));

async function turn() {
  const url = `${process.env.OPENAI_BASE_URL}/chat/completions`;
  const headers = { "content-type": "application/json" };
  const reply = await fetch(url, { method: "POST", headers, body: JSON.stringify(request) });
  const chunks = (await reply.text()).match(/(?<=^data: ){.*/gm).map((each) => JSON.parse(each));
  const content = chunks.map((chunk) => chunk.choices[0]?.delta.content ?? "").join("");
  request.messages.push({ role: "assistant", content });
  process.stdout.write(`${content}\n> `);
}

await turn();
for await (const content of createInterface({ input: process.stdin })) {
  request.messages.push({ role: "user", content });
  await turn();
}
