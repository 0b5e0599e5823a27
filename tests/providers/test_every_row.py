"""Generated conversations, for every row of the table of what models accept."""

import random
import uuid

import pytest

from ctxd.models.acceptance import ROWS, acceptance_of
from tests.histories import BEDROCK, DIALECTS, Script, assert_valid, extends, prose, text_of
from tests.providers.checks import assert_alternates, assert_bedrock_accepts, roles, times

# What each must get, written apart from the table so that a wrong row fails here.
TAKES_ANY_ORDER = ("claude", "gpt-5", "gemini")
NEEDS_REASONING = ("deepseek", "kimi")
BINDS_THINKING = ("claude-fable-5-1", "claude-opus-5-5")
BUDGET = 2500


def turns(script, chat, dice):
    """Grows a valid conversation, with pins at any point. Yields the pins so far at each turn."""
    pins = []
    for number in range(14):
        if dice.random() < 0.25:
            script.say("Done.").user(f"Request {number}.")
        else:
            outputs = [prose(dice.choice([5, 200, 500]), number) for _ in range(dice.randint(1, 2))]
            script.step(*outputs, thought=f"Thought {number}.", text=prose(dice.choice([5, 250])))
        if dice.random() < 0.25:
            pins.append(f"Pin {number}.")
            chat.pin(pins[-1])
        yield pins


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.example)
def test_a_rows_example_reaches_it(row):
    assert acceptance_of(row.example) is row.acceptance
    assert acceptance_of(f"ollama/{row.example.upper()}") is row.acceptance


@pytest.mark.parametrize("dialect", [*DIALECTS, BEDROCK])
@pytest.mark.parametrize("model", [row.example for row in ROWS])
def test_every_turn_is_accepted(ctx, model, dialect):
    chat, script = ctx.conversation(uuid.uuid4().hex), Script(dialect, model=model)
    earlier, cuts, reasoned = None, 0, set()
    for pins in turns(script, chat, random.Random(f"{model} {dialect}")):
        fitted = chat.prepare(script.body(), budget=BUDGET, dialect=dialect)
        body, text = fitted.body, text_of(fitted.body)
        assert_valid(body, dialect)
        assert fitted.tokens <= BUDGET and all(text.count(pin) == 1 for pin in pins)
        if dialect == BEDROCK:
            assert_bedrock_accepts(body)
        elif not model.startswith(TAKES_ANY_ORDER) and dialect != "gemini":
            assert_alternates(body)
        if model.startswith(NEEDS_REASONING) and dialect != "openai-responses":
            assert times(body, "Thought ") >= roles(body).count("c")
        shown = {number for number in range(14) if f"Thought {number}." in text}
        if fitted.report.changes and model in BINDS_THINKING:
            assert not shown
        assert not (shown & reasoned), "reasoning came back"
        reasoned |= {n for n in range(14) if f"Thought {n}." in text_of(script.entries)} - shown
        assert fitted.report.changes or not earlier or extends(body, earlier)
        earlier, cuts = body, cuts + bool(fitted.report.changes)
    # A note is counted as if it stood alone, though its framing may depend on its neighbours.
    difference = fitted.tokens - ctx.count(body, dialect=dialect).tokens
    assert cuts and abs(difference) <= 4 * len(pins) + 8
