"""What the model still sees after cuts, and what the prompt cache saves, by an outside judge."""

import functools
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.harness import Row, conversations, fresh_daemon, load_judge
from ctxd.tokens.tokenizer import tokenizer_for

Fit = Callable[[dict[str, Any]], Any]
BUDGET = 49_600
_MEASURES = (
    ("next_action_misses", "next-action misses", 100, "%"),
    ("cost_per_turn", "cost per turn", 1, "tokens"),
    ("user_words_kept", "user's words kept", 100, "%"),
    ("recent_kept", "last five steps kept", 100, "%"),
)


def run() -> Iterator[Row]:
    judge, count = load_judge(), functools.cache(tokenizer_for("gpt-4o").count)
    # One model for all, so that all count alike.
    bodies = [
        b | {"model": "gpt-4o"} for name, b in conversations() if not name.startswith("messy")
    ]

    def summary(make: Callable[[], Fit]) -> Any:
        return judge.summary([judge.replay(body, make(), BUDGET, count) for body in bodies])

    with fresh_daemon() as ctx:

        def ours() -> Fit:
            chat = ctx.conversation(uuid.uuid4().hex)
            return lambda body: chat.prepare(body, budget=BUDGET).body

        own = summary(ours)
    yield Row(
        "faulty turns", sum(own[k] for k in ("invalid", "over_budget", "protected_lost")), "turns"
    )
    for baseline in ("sliding", "halving"):
        theirs = summary(functools.partial(getattr(judge, baseline), BUDGET, count))
        for key, name, scale, unit in _MEASURES:
            yield Row(name, scale * own[key], unit, baseline, scale * theirs[key])
