"""How often small windows are cut, and how much of a record is a list of names."""

import re
import statistics
import uuid
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from benchmarks.harness import Row, comparable_bodies, fresh_daemon, load_judge
from ctxd import CannotFit, Client, Fitted
from ctxd.tokens.tokenizer import tokenizer_for

_RECORD = "This is an automatic record"
_NAMES = re.compile(r"^## Names that came up(?:\n- .*)*", re.MULTILINE)


def run() -> Iterator[Row]:
    bodies = comparable_bodies()
    with fresh_daemon() as ctx:
        for budget in (4000, 8000, 49_600):
            turns, cuts, shares = 0, 0, list[float]()
            for fitted in (each for body in bodies for each in _over_budget(ctx, body, budget)):
                turns += 1
                if fitted.report.changes:
                    cuts += 1
                    shares += _shares_of_names(fitted.body)
            yield Row(f"{budget:,}: cuts in {turns:,} turns", 100 * cuts / turns, "%")
            for name, pick in (("median", statistics.median), ("largest", max)):
                yield Row(f"{budget:,}: names in a record, {name}", 100 * pick(shares), "%")


def _over_budget(ctx: Client, body: dict[str, Any], budget: int) -> Iterator[Fitted]:
    """Turns whose system prompt and tools leave no room are refused, and left out."""
    judge, chat = load_judge(), ctx.conversation(uuid.uuid4().hex)
    key = judge.history_key(body)
    for length in judge.turns(body):
        with suppress(CannotFit):
            fitted = chat.prepare(body | {key: body[key][:length]}, budget=budget)
            if fitted.report.tokens_before > budget:
                yield fitted


def _shares_of_names(body: dict[str, Any]) -> list[float]:
    count = tokenizer_for("gpt-4o").count
    records = (text for text in load_judge().strings(body) if _RECORD in text)
    return [sum(map(count, _NAMES.findall(text))) / count(text) for text in records]
