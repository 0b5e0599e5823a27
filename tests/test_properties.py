"""Generated histories, broken ones too, through rewinds and changing budgets."""

import uuid

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from ctxd import CannotFit
from tests.histories import (
    BEDROCK,
    DIALECTS,
    Script,
    assert_valid,
    extends,
    history,
    prose,
    text_of,
)
from tests.providers.checks import assert_alternates, assert_bedrock_accepts

words = st.sampled_from([0, 5, 80, 400, 2500])
step = st.tuples(
    st.just("step"), st.lists(words | st.none(), min_size=1, max_size=3), words, st.booleans()
)
action = st.one_of(
    step,
    step,
    step,
    st.tuples(st.just("ask"), st.sampled_from([3, 30, 1500])),
    st.tuples(st.just("interject")),
    st.tuples(st.just("scramble"), st.randoms(use_true_random=False)),
    st.tuples(st.just("rewind"), st.integers(1, 9)),
    st.tuples(st.just("pin")),
)


def act(script, chat, number, kind, *details):
    """Change the script. Returns whether it only grew by whole steps."""
    if kind == "step":
        outputs, text, thinks = details
        outputs = [None if size is None else prose(size, number) for size in outputs]
        arguments = {"path": f"f{number % 3}.py", "content": prose(text, -number)}
        tool = ("Read", "Write", "bash")[number % 3]
        script.step(
            *outputs, tool=tool, arguments=arguments, text=prose(text), thought="Hm." * thinks
        )
        return None not in outputs
    if kind == "ask":
        script.say("Done.").user(f"Request {number}: {prose(details[0], number)}")
    elif kind == "interject":
        script.user(f"Wait {number}.")
    elif kind == "scramble":
        tail = script.entries[1:][-4:]
        details[0].shuffle(tail)
        script.entries[len(script.entries) - len(tail) :] = tail
        script.user(f"Go on {number}.")
    elif kind == "rewind":
        del script.entries[max(1, len(script.entries) - details[0]) :]
        script.user(f"Again {number}.")
    else:
        chat.pin(f"Pin {number}.")
    return kind == "ask"


@pytest.mark.parametrize("dialect", [*DIALECTS, BEDROCK])
@settings(max_examples=25, phases=[Phase.generate])
@given(
    actions=st.lists(action, min_size=8, max_size=30),
    budget=st.sampled_from([900, 3000, 9000]),
    model=st.sampled_from(["gpt-4o", "unknown-model", "devstral-small"]),
)
def test_every_turn_fits_is_valid_and_keeps_what_it_must(ctx, dialect, actions, budget, model):
    chat, script = ctx.conversation(uuid.uuid4().hex), Script(dialect, model=model)
    earlier, was_whole, pins = None, True, []
    for number, details in enumerate(actions):
        is_whole = act(script, chat, number, *details)
        pins += [f"Pin {number}."] * (details[0] == "pin")
        said = [text_of(e).partition("\n")[2] for e in script.entries if typed_by_user(e)]
        opening = next((i for i, e in enumerate(script.entries) if not typed_by_user(e)), len(said))
        protected = [*said[:opening], said[-1], *pins]
        try:
            fitted = chat.prepare(
                script.body(), budget=budget, dialect=dialect, shorten_user_text=False
            )
        except CannotFit:
            assert ctx.count_text(" ".join(protected), model).tokens > budget / 3
            earlier = None
            continue
        assert_valid(fitted.body, dialect)
        if dialect == BEDROCK:
            assert_bedrock_accepts(fitted.body)
        elif model == "devstral-small" and dialect != "gemini":
            assert_alternates(fitted.body)
        assert ctx.count(fitted.body, dialect=dialect).tokens == fitted.tokens <= budget
        assert all(text in text_of(fitted.body) for text in protected)
        if earlier and is_whole and was_whole and not fitted.report.changes:
            assert extends(fitted.body, earlier.body)
        earlier, was_whole = fitted, is_whole
    stateless = ctx.fit(script.body(), budget=budget, dialect=dialect)
    assert_valid(stateless.body, dialect)
    assert stateless.tokens <= budget and history(stateless.body)


def typed_by_user(entry):
    content = entry.get("content") or entry.get("parts") or [{}]
    is_text = isinstance(content, str) or content[0].keys() == {"text"}
    return entry.get("role") == "user" and is_text
