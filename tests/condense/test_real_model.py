"""Real summaries through each protocol, from the server that scripts/with-local-llm names."""

import os

import httpx
import pytest

from tests.condensing import first_text, result_of, shown_text, state_of
from tests.histories import Script, text_of
from tests.model_server import PROTOCOLS
from tests.proxy.provider import Provider, forever, streaming

pytestmark = [pytest.mark.llm, pytest.mark.timeout(900)]


BRIEF_MODEL = "ctxd-test-brief"


@pytest.fixture(scope="module")
def server():
    """It has a model that ends at its first full stop. The smallest ones end only by chance."""
    url, model = (os.environ.get(f"CTXD_TEST_LLM_{name}") for name in ("URL", "MODEL"))
    assert url and model, "Run this under scripts/with-local-llm, as `make test-llm` does."
    brief = {"model": BRIEF_MODEL, "from": model, "parameters": {"stop": ["."]}, "stream": False}
    with httpx.Client(base_url=url, trust_env=False, timeout=300) as client:
        client.post("/api/create", json=brief).raise_for_status()
        yield client
        client.request("DELETE", "/api/delete", json={"model": BRIEF_MODEL})


def summarisers_at(url):
    return "".join(
        f'[condense.summarisers.{protocol}]\nprotocol = "{protocol}"\nmodel = "{BRIEF_MODEL}"\n'
        f'url = "{str(url).rstrip("/")}{"/v1" * (protocol == "openai")}"\n'
        "window = 4096\nmax_output_tokens = 400\ntemperature = 0\ntimeout = 300\n"
        for protocol in PROTOCOLS
    )


@pytest.fixture
def real_chat(new_daemon, server):
    with new_daemon(settings=summarisers_at(server.base_url)).client() as ctx:
        yield ctx.conversation("real")


def story():
    script = Script("anthropic", task="The login test fails. Please fix it.")
    # A summariser sees only the ends of a long output, which keeps its prompt short.
    log = "collecting tests" + " " * 600 + "\n" + "ok\n" * 3000 + " " * 600
    script.step(log + "KeyError: 'user_id'", arguments={"command": "pytest"})
    script.say("The session lacks user_id. I set it in auth.py, and the test passes.")
    return (
        script.user("Good. Never commit to main.")
        .say("Noted.")
        .user("Go on.")
        .say("Ok.")
        .user("Yes.")
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_real_summary_streams_and_is_applied(real_chat, protocol):
    body = story().body()
    before = real_chat.prepare(body)
    # The smallest models cannot keep to six headings.
    brief = "What was the bug? Answer in one sentence."
    events = list(real_chat.condense(summariser=protocol, prompt=brief, no_fallback=True))
    result, after = events[-1].result, real_chat.prepare(body)
    assert state_of(result) == "applied" and sum(bool(event.text) for event in events) > 1
    assert result.usage.input_tokens > 100 and result.usage.output_tokens > 1
    assert after.tokens == result.tokens_after < before.tokens / 2
    assert shown_text(events).strip() in text_of(after.body)
    assert "Never commit to main." in text_of(after.body)


def test_a_real_request_is_cancelled(new_daemon, server):
    async def all_but_the_end(request):
        """So the model cannot finish before the cancellation comes, however fast it is."""
        reply = server.post("/api/chat", json=relay.seen[-1].body)
        return await streaming(*reply.content.splitlines(keepends=True)[:-1], forever)(request)

    with Provider() as relay, new_daemon(settings=summarisers_at(relay.url)).client() as ctx:
        relay.faults.append(all_but_the_end)
        chat = ctx.conversation("real")
        before = chat.prepare(story().body())
        events = chat.condense(summariser="ollama")
        chat.cancel_condensation(first_text(events).name)
        assert state_of(result_of(events)) == "cancelled" and relay.seen[-1].hung_up.wait(30)
        assert chat.prepare(story().body()).body == before.body
