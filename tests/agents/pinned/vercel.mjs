// A tool loop on the Vercel AI SDK: node vercel.mjs PROVIDER BASE_URL TASK streamed|whole.
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [provider, baseURL, prompt, manner] = process.argv.slice(2);
const model = {
  anthropic: () => createAnthropic({ baseURL })("claude-sonnet-4-5"),
  google: () => createGoogleGenerativeAI({ baseURL })("gemini-2.5-pro"),
  openai: () => createOpenAI({ baseURL })("gpt-4o"),
}[provider]();
const look = tool({
  inputSchema: z.object({ part: z.number() }),
  execute: ({ part }) => `${part}: the quick brown fox checks its work\n`.repeat(50),
});
const options = { model, prompt, tools: { look }, stopWhen: stepCountIs(50), maxRetries: 0 };
console.log(await (manner === "streamed" ? streamText(options) : await generateText(options)).text);
