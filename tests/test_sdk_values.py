"""The Python client takes what providers' SDKs take, and notices every change to a history."""

import json
from dataclasses import dataclass

import anthropic
import openai
import pytest
from pydantic import BaseModel, Field

from tests.daemons import refused
from tests.histories import Script, prose

HELLO = [{"role": "user", "content": "Hello."}]


class Answer(BaseModel):
    reason: str = Field(description=prose(200))


@dataclass
class Verdict:
    guilty: bool


SCHEMA = Answer.model_json_schema()
NAMED = {"name": "Answer", "schema": SCHEMA, "strict": True}


@pytest.mark.parametrize("dialect", ["anthropic", "gemini"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"force": 1}, {"force": True}),
        ({"force": False}, {"force": 0}),
        ({"sizes": [{"of": 1}]}, {"sizes": [{"of": 1.0}]}),
        ({"a": "x", "b": "y"}, {"b": "y", "a": "x"}),
        ({"all": [{"a": "x", "b": "y"}]}, {"all": [{"b": "y", "a": "x"}]}),
    ],
)
def test_an_edit_that_python_takes_for_equal_is_sent(chat, dialect, old, new):
    arguments = dict(old)
    script = Script(dialect).step("ok", arguments=arguments)
    chat.prepare(script.body())
    chat.prepare(script.steps(1).body())
    arguments.clear()
    arguments.update(new)
    chat.prepare(script.steps(1).body())
    assert json.dumps(new, separators=(",", ":")).encode() in chat.history().messages[1].entry


@pytest.mark.parametrize(
    "nothing", [openai.omit, openai.NOT_GIVEN, anthropic.omit, anthropic.NOT_GIVEN, ...]
)
def test_what_an_sdk_leaves_out_is_left_out_and_comes_back(ctx, chat, nothing):
    plain = {"model": "gpt-4o", "messages": HELLO}
    body = plain | {"tools": nothing, "messages": [HELLO[0] | {"name": nothing}]}
    assert ctx.count(body) == ctx.count(plain)
    for send in (ctx.fit, chat.prepare, chat.prepare):
        assert send(body).body == body


@pytest.mark.parametrize(
    ("body", "given", "sent"),
    [
        (
            {"model": "gpt-4o", "messages": HELLO},
            {"response_format": Answer},
            {"response_format": {"type": "json_schema", "json_schema": NAMED}},
        ),
        (
            {"model": "gpt-5", "input": HELLO},
            {"text_format": Answer, "text": openai.omit},
            {"text": {"format": {"type": "json_schema"} | NAMED}},
        ),
        (
            {"model": "claude-sonnet-4-5", "messages": HELLO},
            {"output_format": Answer},
            {"output_format": {"type": "json_schema", "schema": SCHEMA}},
        ),
        (
            {"model": "gemini-2.0-flash", "contents": "Hello."},
            {"config": {"response_schema": Answer}},
            {"config": {"response_schema": SCHEMA}},
        ),
    ],
)
def test_a_class_counts_as_its_schema_and_comes_back_as_the_class(ctx, chat, body, given, sent):
    tokens = ctx.count(body | sent).tokens
    assert ctx.count(body | given).tokens == tokens > ctx.count(body).tokens + 150
    for send in (ctx.fit, chat.prepare, chat.prepare):
        fitted = send(body | given)
        assert (fitted.body, fitted.tokens) == (body | given, tokens)


@pytest.mark.parametrize("kind", [Answer, Verdict, list[Answer]])
def test_a_class_comes_back_from_a_request_that_was_cut_or_mended(chat, kind):
    given = {"text_format": kind, "text": {"verbosity": "low"}, "tools": openai.omit}
    script = Script("openai-responses").steps(30)
    cut = chat.prepare(script.body() | given, budget=3000)
    assert cut.changes and {key: cut.body[key] for key in given} == given
    block = {"type": "text", "text": "Be brief."}
    body = {"model": "claude-sonnet-4-5", "messages": HELLO, "output_format": kind}
    mended = chat.prepare(body | {"system": [block | {"ctxd": {"ephemeral": True}}]})
    assert mended.body == body | {"system": [block]}


def test_what_no_sdk_takes_is_refused(ctx):
    class Opaque:
        pass

    for value in (Opaque, Opaque(), print):
        with refused("MALFORMED_REQUEST"):
            ctx.count({"model": "gpt-4o", "messages": HELLO, "response_format": value})


def test_a_result_is_read_without_protobuf_and_prints_in_a_line(chat):
    fitted = chat.prepare(Script("openai-chat").steps(30).step(None).body(), budget=3000)
    assert (fitted.budget, fitted.accuracy) == (3000, "modelled")
    assert "hidden" in {change.kind for change in fitted.changes}
    assert [repair.kind for repair in fitted.repairs] == ["missing_result"]
    assert f"{fitted.tokens:,} of 3,000 tokens" in repr(fitted) and len(str(fitted)) < 110
    body, tokens, report, revision = fitted
    assert (body, tokens, revision) == (fitted.body, report.tokens_after, 1)
