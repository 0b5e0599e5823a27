"""What the model still sees after cuts, and what the prompt cache saves, by an outside judge.

The planner's weights were chosen on every second conversation. The others are also reported apart.
"""

import functools
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.harness import Row, comparable_bodies, fresh_daemon, load_judge
from ctxd import CannotFit, Client
from ctxd.tokens.tokenizer import tokenizer_for

Fit = Callable[[dict[str, Any]], Any]
BUDGETS = (49_600, 20_000, 100_000)
MEASURES = (
    ("blind_edits", "blind edits", 100, "%"),
    ("next_action_misses", "next-action misses", 100, "%"),
    ("cost_per_turn", "cost per turn", 1, "tokens"),
    ("user_words_kept", "user's words kept", 100, "%"),
    ("recent_kept", "last five steps kept", 100, "%"),
)


def run() -> Iterator[Row]:
    judge, count = load_judge(), functools.cache(tokenizer_for("gpt-4o").count)
    bodies = comparable_bodies()

    for budget in BUDGETS:

        def scores(make: Callable[[int], Fit], budget: int = budget) -> list[Any]:
            return [
                judge.replay(body, make(budget), budget, count, refusal=(CannotFit,))
                for body in bodies
            ]

        with fresh_daemon() as ctx:
            own = scores(functools.partial(new_conversation, ctx))
        faults = sum(each.invalid + each.over_budget + each.protected_lost for each in own)
        yield Row(f"{budget:,}: faulty turns", faults, "turns")
        yield Row(f"{budget:,}: refused turns", sum(each.refused for each in own), "turns")
        for baseline in ("sliding", "halving") if budget == BUDGETS[0] else ("sliding",):
            theirs = scores(functools.partial(getattr(judge, baseline), count=count))
            parts = {"": slice(None), ", held out": slice(1, None, 2)}
            for label, part in list(parts.items())[: 1 + (baseline == "sliding")]:
                ours, peer = judge.summary(own[part]), judge.summary(theirs[part])
                for key, name, scale, unit in MEASURES:
                    title = f"{budget:,}{label}: {name}"
                    yield Row(title, scale * ours[key], unit, baseline, scale * peer[key])


def new_conversation(ctx: Client, budget: int) -> Fit:
    chat = ctx.conversation(uuid.uuid4().hex)
    return lambda body: chat.prepare(body, budget=budget).body
