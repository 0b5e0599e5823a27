"""Condensation: the built-in summariser's time and gain, and what ctxd adds to a streamed chunk."""

import statistics
import time
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from benchmarks.harness import Row, conversations, elapsed_ms, fresh_daemon, percentile
from ctxd import Client, Conversation

_MESSAGES = 1000
_CHUNKS = 300
_PAUSE_SECONDS = 0.01
# Below this, a record's fixed lines are too large a share to say anything.
_LEAST_TOKENS = 5000
_WHOLE = 10**7


def run() -> Iterator[Row]:
    yield from _streaming()
    with fresh_daemon() as ctx:
        yield from _built_in(ctx)
        yield from _gain(ctx)


def _streaming() -> Iterator[Row]:
    import openai

    server = import_module("tests.model_server").ModelServer()
    body = import_module("tests.condensing").long_script(100).body()
    pieces = ["word "] * _CHUNKS
    through = server.queue(*pieces, pause=_PAUSE_SECONDS)
    with fresh_daemon(server.settings()) as ctx:
        chat = ctx.conversation("streaming")
        chat.prepare(body)
        events = chat.condense(summariser="openai", no_fallback=True)
        ours = _delays((event.text for event in events), through.sent_at)
    direct = server.queue(*pieces, pause=_PAUSE_SECONDS)
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as sdk:
        chunks = sdk.chat.completions.create(model="small", messages=[], stream=True)
        floor = _delays((c.delta.content or "" for k in chunks for c in k.choices), direct.sent_at)
    server.close()
    for name, share in (("median", 0.5), ("p99", 0.99)):
        value, peer = percentile(ours, share), percentile(floor, share)
        yield Row(f"a chunk, from server to reader, {name}", value, "ms", "the SDK alone", peer)


def _delays(texts: Iterator[str], sent_at: list[float]) -> list[float]:
    arrivals = [time.perf_counter() for text in texts for _ in text.split()]
    return [1e3 * (arrived - sent) for arrived, sent in zip(arrivals, sent_at, strict=True)]


def _built_in(ctx: Client) -> Iterator[Row]:
    """The longest recordings, each continued from its start to 1,000 messages."""
    bodies = [body for _, body in conversations("anthropic") if len(body["messages"]) > 800]
    ours, floor = [], []
    for number, body in enumerate(bodies * 3):
        messages = (body["messages"] * 2)[: _MESSAGES + 1]
        chat = ctx.conversation(f"long-{number}")
        whole = body | {"messages": messages}
        chat.prepare(whole, budget=_WHOLE)
        floor.append(elapsed_ms(lambda: chat.prepare(whole, budget=_WHOLE)))  # noqa: B023
        ours.append(elapsed_ms(lambda: _result(chat)))  # noqa: B023
    name, peer = "built-in summary of 1,000 real messages", "preparing them again"
    yield Row(name, statistics.median(ours), "ms", peer, statistics.median(floor))


def _gain(ctx: Client) -> Iterator[Row]:
    gains = []
    for name, body in conversations():
        chat = ctx.conversation(name)
        if chat.prepare(body, budget=_WHOLE).tokens > 2 * _LEAST_TOKENS:
            result = _result(chat)
            if result.original_tokens > _LEAST_TOKENS:
                gains.append(100 * (1 - result.summary_tokens / result.original_tokens))
    for name, value in (("median", statistics.median(gains)), ("worst", min(gains))):
        yield Row(f"old messages shrink by, {name} of {len(gains)}", value, "%")


def _result(chat: Conversation) -> Any:
    *_, last = chat.condense()
    return last.result
