"""What the model still sees under ctxd and under other libraries, by an outside judge.

It uses the conversations in OpenAI's chat format and Anthropic's, which all of them take. For
Headroom, set HEADROOM_PYTHON to an interpreter that has `headroom-ai[proxy]`. That needs Linux.
"""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack

from benchmarks.harness import Row, conversations, fresh_daemon, load_judge
from benchmarks.peers import Fit, headroom, langchain_trim
from benchmarks.quality import BUDGETS, MEASURES, new_conversation
from ctxd.tokens.tokenizer import tokenizer_for

BUDGET = BUDGETS[0]
DIALECTS = ("openai-chat", "anthropic")


def run() -> Iterator[Row]:
    judge, count = load_judge(), functools.cache(tokenizer_for("gpt-4o").count)
    bodies = [body | {"model": "gpt-4o"} for each in DIALECTS for _, body in conversations(each)]
    long = [body for body in bodies if judge.size(body, count) > BUDGET]
    with fresh_daemon() as ctx:
        # The judge counts only text, so what fits by its count may not fit with its images.
        short = [body for body in bodies if ctx.count(body).tokens <= BUDGET]
    yield Row("conversations that outgrow the budget", len(long), f"of {len(bodies)}")
    yield Row("conversations that fit", len(short), f"of {len(bodies)}")

    def cost_of_short(begin: Callable[[], Fit]) -> float:
        return float(sum(judge.replay(body, begin(), 0, count).cost for body in short))

    def figures(begin: Callable[[], Fit]) -> Iterator[tuple[str, float, str]]:
        scores = [judge.replay(body, begin(), BUDGET, count) for body in long]
        summary = judge.summary(scores)
        yield "turns whose history is over the budget", summary["turns"], "turns"
        yield "requests over the budget", summary["over_budget"], "turns"
        yield "requests that lack some of the task", summary["protected_lost"], "turns"
        yield from ((name, scale * summary[key], unit) for key, name, scale, unit in MEASURES)
        for dialect in DIALECTS:
            part = [s for s, b in zip(scores, long, strict=True) if judge.dialect(b) == dialect]
            edits = sum(each.edits for each in part)
            yield f"blind edits in {dialect}", sum(each.blind for each in part), f"of {edits}"
        share = 100 * cost_of_short(begin) / cost_of_short(judge.everything)
        yield "cost of conversations that fit, against sending everything", share, "%"

    with fresh_daemon() as ctx:
        own = list(figures(functools.partial(new_conversation, ctx, BUDGET)))
    with ExitStack() as stack:
        peers: dict[str, Callable[[], Fit]] = {
            "sliding": lambda: judge.sliding(BUDGET, count),
            "LangChain": lambda: langchain_trim(BUDGET, functools.partial(judge.size, count=count)),
        }
        if python := os.environ.get("HEADROOM_PYTHON"):
            peers["Headroom"] = stack.enter_context(headroom(python, BUDGET))
        for peer, begin in peers.items():
            for (name, value, unit), (_, theirs, _) in zip(own, figures(begin), strict=True):
                yield Row(name, value, unit, peer, theirs)
