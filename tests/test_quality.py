"""What the model still sees, and what it costs, on generated sessions beside a sliding window."""

from collections import Counter
from functools import cache
from itertools import takewhile

import pytest

from ctxd.tokens.tokenizer import tokenizer_for
from tests.coding_sessions import RULE, coding_session
from tests.histories import DIALECTS, history, text_of

BUDGET = 9000
# The price of a token that a provider's prompt cache has, and of one that it must store.
CACHED, NEW = 0.1, 1.25


@cache
def tokens(text):
    return tokenizer_for("gpt-4o").count(text)


def sliding_window(texts):
    """The task, and as many of the newest messages as fit."""
    room, start = BUDGET - sum(map(tokens, texts[:2])), len(texts)
    while start > 2 and (room := room - tokens(texts[start - 1])) >= 0:
        start -= 1
    return texts[:2] + texts[start:]


def score(actions, requests):
    totals, last = Counter(), []
    for action, texts in zip(actions, requests, strict=True):
        shown = "\n".join(texts)
        totals["names"] += len(action.names)
        totals["missed"] += sum(name not in shown for name in action.names)
        totals["blind edits"] += action.replaced not in shown
        same = takewhile(lambda pair: pair[0] == pair[1], zip(texts, last, strict=False))
        cached = sum(tokens(text) for text, _ in same)
        totals["cost"] += CACHED * cached + NEW * (sum(map(tokens, texts)) - cached)
        last = texts
    totals["rule kept"] = RULE in shown
    return totals


def texts_of(body):
    return [text_of(entry) for entry in history(body)]


@pytest.fixture(scope="module")
def scores(ctx):
    ours, sliding = Counter(), Counter()
    for seed, dialect in enumerate(DIALECTS[:4]):
        chat, actions = ctx.conversation(f"quality-{seed}"), list(coding_session(dialect, seed))
        whole = [texts_of(action.body) for action in actions]
        assert sum(map(tokens, whole[-1])) > 4 * BUDGET
        assert score(actions, whole).items() >= {"missed": 0, "blind edits": 0}.items()
        fitted = [texts_of(chat.prepare(action.body, budget=BUDGET).body) for action in actions]
        ours.update(score(actions, fitted))
        sliding.update(score(actions, map(sliding_window, whole)))
    return ours, sliding


def test_the_names_that_the_next_action_uses_are_still_shown(scores):
    ours, sliding = scores
    assert ours["missed"] <= 0.6 * sliding["missed"]


def test_the_lines_that_the_next_edit_replaces_are_still_shown(scores):
    ours, _ = scores
    assert ours["blind edits"] == 0


def test_a_rule_from_early_on_outlasts_every_cut(scores):
    ours, sliding = scores
    assert (ours["rule kept"], sliding["rule kept"]) == (4, 0)


def test_it_costs_far_less_than_a_sliding_window(scores):
    ours, sliding = scores
    assert ours["cost"] <= 0.3 * sliding["cost"]
