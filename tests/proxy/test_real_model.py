"""Real exchanges, with the server that scripts/with-local-llm names."""

import os

import anthropic
import ollama
import openai
import pytest

pytestmark = [pytest.mark.llm, pytest.mark.timeout(900)]


def through_openai(url, **request):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
    more = {"max_tokens": 8, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**request, **more, temperature=0)
    return "".join(c.choices[0].delta.content or "" for c in chunks), last.usage.prompt_tokens


def through_anthropic(url, **request):
    client = anthropic.Anthropic(base_url=url, api_key="none")
    with client.messages.stream(**request, max_tokens=8, extra_body={"temperature": 0}) as events:
        usage = events.get_final_message().usage
        return events.get_final_text(), usage.input_tokens + (usage.cache_read_input_tokens or 0)


def through_ollama(url, **request):
    reply = ollama.Client(host=url).chat(**request, options={"num_predict": 8, "temperature": 0})
    return reply.message.content, reply.prompt_eval_count


@pytest.mark.parametrize("ask", [through_openai, through_anthropic, through_ollama])
def test_a_long_chat_is_cut_answered_and_counted(ctx, chat, ask):
    upstream, model = (os.environ.get(f"CTXD_TEST_LLM_{name}") for name in ("URL", "MODEL"))
    assert upstream and model, "Run this under scripts/with-local-llm, as `make test-llm` does."
    messages = [{"role": "user", "content": "Tell me about rivers."}]
    for number in range(30):
        said = f"River {number} runs through a wide green valley and down to the sea. " * 6
        messages += [{"role": "assistant", "content": said}, {"role": "user", "content": "Go on."}]
    url = ctx.base_url(upstream, budget=1000, conversation=chat.id)
    text, tokens = ask(url, model=model, messages=messages)
    report = chat.describe().report
    assert text.strip() and report.hidden_messages
    assert tokens == report.tokens_after <= 1000
    ctx.revoke_base_url(url)
