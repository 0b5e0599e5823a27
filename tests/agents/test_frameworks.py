"""Real SDKs and frameworks, each changed by one URL, on a task that outgrows the window."""

from itertools import count
from pathlib import Path

import pytest

from tests.daemons import wait_until
from tests.proxy.hosts import RULE
from tests.proxy.provider import Provider, breaks
from tests.proxy.wires import Say

pytestmark = pytest.mark.agents

STEPS = 16
KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY")
# Each with the path that its base URL ends in.
CLIENTS = {
    "python anthropic_sdk": "",
    "python openai_chat": "/v1",
    "python openai_responses": "/v1",
    "python google_sdk": "",
    "python ollama_sdk": "",
    "python langchain_anthropic": "",
    "python langchain_openai": "/v1",
    "python pydantic_ai": "",
    "python openai_agents": "/v1",
    "vercel anthropic": "/v1",
    "vercel google": "/v1beta",
    "vercel openai": "/v1",
    "rust": "/v1",
}


@pytest.mark.parametrize("manner", ["whole", "streamed"])
@pytest.mark.parametrize("client", CLIENTS)
def test_a_tool_loop_runs_past_the_window(ctx, installed, start, client, manner):
    language, *name = client.split()
    program = {
        "python": [
            installed / "frameworks/bin/python",
            Path(__file__).parent / "pinned/frameworks.py",
        ],
        "vercel": ["node", installed / "vercel.mjs"],
        "rust": ["rust-sdk"],
    }[language]
    steps = count()

    def script(_):
        step = next(steps)
        tool = "look" * (step < STEPS)
        return Say("All read.", tool, {"part": step}, f"call_{step}_{client[-4:]}_{manner}")

    with Provider(5000, script) as provider:
        group, task = f"{client} {manner}", f"{RULE} Read the report for {client}, {manner}."
        url = ctx.base_url(provider.url + CLIENTS[client], 5000, 500, group=group)
        done = start(*program, *name, url, task, manner, env=dict.fromkeys(KEYS, "dummy"))
    assert done.stdout.strip() == "All read."
    assert len(provider.accepted) == len(provider.seen) == STEPS + 1
    assert all(RULE.encode() in seen.raw for seen in provider.seen)
    assert {seen.sent.count(b"\n") > 0 for seen in provider.seen} == {manner == "streamed"}
    assert 0 < breaks(provider.seen) <= STEPS // 3
    # A client may exit on a stream's last event, before the stream ends and is counted.
    wait_until(lambda: ctx.base_urls(group).base_urls[0].requests == STEPS + 1)
    assert len(ctx.base_urls(group).conversation_ids) == 1
