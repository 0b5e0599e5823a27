"""What economy saves against sending everything, and the blind edits that it causes.

First by the outside judge's prices, with one model, no pauses and a window that never fills. Then
on the recorded clocks, at each model's own prices, with markers placed on both sides. There, each
blind edit is charged as one more turn that reads 2,000 tokens again.
"""

import functools
import json
import statistics
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.harness import Row, conversations, fresh_daemon, load_judge, shared
from ctxd.caller import Caller
from ctxd.conversations.asks import Body, TurnRequest
from ctxd.conversations.target import Options
from ctxd.engine.engine import Engine
from ctxd.home import Home
from ctxd.messages import jsonio
from ctxd.settings.configuration import Configurations
from ctxd.tokens.tokenizer import tokenizer_for

WINDOW = 1_000_000
_REREAD_TOKENS = 2000
count = functools.cache(tokenizer_for("gpt-4o").count)


def run() -> Iterator[Row]:
    yield from judged()
    yield from on_recorded_clocks()


def judged() -> Iterator[Row]:
    judge, own, whole = load_judge(), [], []
    with fresh_daemon() as ctx:
        for name, recorded in conversations():
            if not name.startswith("messy"):
                body, chat = recorded | {"model": "gpt-4o"}, ctx.conversation(uuid.uuid4().hex)
                prepare = functools.partial(chat.prepare, window=WINDOW, economy=True)
                own.append(judge.replay(body, lambda b, p=prepare: p(b).body, 0, count))
                whole.append(judge.replay(body, judge.everything(), 0, count))
    summary = judge.summary(own)
    yield Row("faulty turns", summary["invalid"] + summary["protected_lost"], "turns")
    yield Row("blind edits", 100 * summary["blind_edits"], "%")
    yield from _shares("", [(a.cost, b.cost) for a, b in zip(own, whole, strict=True)])


def on_recorded_clocks() -> Iterator[Row]:
    bills = []
    for path in sorted(shared("data/conversations").glob("*/*.usage.json")):
        times = {turn["messages"]: turn.get("at") for turn in json.loads(path.read_bytes())}
        body = json.loads(path.with_name(path.name.replace(".usage", "")).read_bytes())
        if None not in times.values():
            bills.append(
                (_dollars(body, times, economy=True), _dollars(body, times, economy=False))
            )
    priced = [(own, whole) for own, whole in bills if own and whole]
    own, whole = map(sum, zip(*priced, strict=True))
    yield Row(f"recorded clocks: {len(priced)} conversations", own, "$", "everything", whole)
    yield from _shares("recorded clocks: ", priced)


def _shares(label: str, costs: list[tuple[float, float]]) -> Iterator[Row]:
    own, whole = map(sum, zip(*costs, strict=True))
    yield Row(f"{label}cost, against sending everything", 100 * own / whole, "%")
    yield Row(f"{label}the dearest conversation", 100 * max(a / b for a, b in costs), "%")


def _dollars(body: dict[str, Any], times: dict[int, float], *, economy: bool) -> float | None:
    """None if the model's prices are not known."""
    judge, options = load_judge(), Options(budget=WINDOW, economy=economy, cache=True)
    now, bills, sizes = 0.0, [], []
    with tempfile.TemporaryDirectory() as home:
        engine = Engine(Configurations(Home(home)), Path(home, "db"), lambda: 1e9 + now)

        def fit(request: dict[str, Any]) -> Any:
            nonlocal now
            now = times.get(len(judge.entries(request)), now)
            turn = TurnRequest(Body(jsonio.dumps(request)), options)
            fitted = engine.prepare(Caller(), "replay", turn)
            bills.append(fitted.outlook.forecast.bill.cost)
            sizes.append(fitted.outcome.tokens)
            return json.loads(fitted.body)

        blind: int = judge.replay(body, fit, 0, count).blind
        prices = engine.configurations.get(Caller().tenant).prices(body["model"])
        engine.close()
    reread = prices.cost(read=int(statistics.mean(sizes)), written=_REREAD_TOKENS)
    if reread is None or None in bills:
        return None
    return sum(filter(None, bills)) + blind * reread
