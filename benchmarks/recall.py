"""How much of the evidence for a question shows, and what recall and previews cost."""

import json
import statistics
from collections.abc import Iterator
from functools import partial
from typing import Any

from benchmarks.harness import Row, elapsed_ms, fresh_daemon, median_ms
from benchmarks.long_chats import long_chat
from ctxd import Client
from ctxd.fitting.previews import preview

_OFF = "[fitting]\nrecall = false"


def run() -> Iterator[Row]:
    with fresh_daemon() as ctx:
        own = dict(_measures(ctx))
    with fresh_daemon(_OFF) as ctx:
        for (name, unit), without in _measures(ctx):
            yield Row(name, own[name, unit], unit, "without recall", without)
    rows = [{"id": n, "state": "paid", "total": n * 37 % 400} for n in range(21_000)]
    log = "".join(
        f"10:{n % 60:02}:07 INFO served /items/{n} in {n % 90} ms\n" for n in range(24_000)
    )
    for name, text in (("1 MB of JSON", json.dumps(rows)), ("a log of 1 MB", log)):
        yield Row(f"preview of {name}", median_ms(partial(preview, text), 5), "ms")
    yield Row("preview of a log of 100 MB", elapsed_ms(partial(preview, log * 100)), "ms")


def _measures(ctx: Client) -> Iterator[tuple[tuple[str, str], float]]:
    for language in ("English", "Chinese"):
        messages, questions, _ = long_chat(language)
        budget = ctx.count(_body(*messages)).tokens // 3
        chat, shown = ctx.conversation(language), []
        for text, evidence in questions:
            fitted = chat.prepare(_body(*messages, _asked(text)), budget=budget, dry_run=True)
            sent = "\n".join(message["content"] for message in fitted.body["messages"])
            shown.append(statistics.mean(line in sent for line in evidence))
        yield (f"evidence shown, {language}", "%"), 100 * statistics.mean(shown)

    messages, questions, _ = long_chat(length=10_000)
    chat = ctx.conversation("long")
    revision = chat.prepare(_body(*messages[:-1]), budget=49_600).revision
    ask = partial(chat.prepare, append_since=revision, dry_run=True)
    times = [elapsed_ms(partial(ask, _body(messages[-1], _asked(q.text)))) for q in questions]
    yield ("first question on 10,000 messages", "ms"), times[0]
    yield ("later questions on 10,000 messages", "ms"), statistics.median(times[1:])


def _asked(text: str) -> dict[str, str]:
    return {"role": "user", "content": text}


def _body(*messages: dict[str, str]) -> dict[str, Any]:
    return {"model": "gpt-4o", "messages": list(messages)}
