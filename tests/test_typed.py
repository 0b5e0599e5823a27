"""Typed messages in, typed messages out."""

import pytest

from ctxd import CtxdError
from ctxd.v1 import message_pb2 as pb
from tests.histories import DIALECTS, Script, assert_valid, prose, text_of
from tests.typed_hosts import to_prompt, to_responses

MARKER = pb.CacheMarker(ttl="1h")


def every_kind():
    image = pb.Block(image=pb.Image(url="https://example.com/a.png", detail="low"))
    opaque = pb.Block(opaque=pb.Opaque(type="pdf", media_type="application/pdf", data=b"%PDF\xff"))
    call = pb.ToolCall(id="1", name="look", arguments='{"at": "😀"}', signature="sig")
    result = pb.ToolResult(
        call_id="1", name="look", content=[pb.Block(text="\0"), image], is_error=True
    )
    thought = pb.Block(reasoning=pb.Reasoning(text="Hm.", signature="sig"))
    return pb.Prompt(
        system=[pb.Block(text="Be brief.", cache_marker=MARKER)],
        tools=[pb.Tool(name="look", parameters_schema='{"type":"object"}', cache_marker=MARKER)],
        response_schema='{"type":"string"}',
        max_output_tokens=500,
        messages=[
            pb.Message(
                role="ROLE_USER",
                id="a",
                blocks=[pb.Block(text="Go.", origin="ORIGIN_USER"), opaque],
            ),
            pb.Message(role="ROLE_ASSISTANT", blocks=[thought, pb.Block(tool_call=call)]),
            pb.Message(role="ROLE_TOOL", blocks=[pb.Block(tool_result=result)]),
        ],
    )


def test_every_kind_of_block_comes_back_from_the_store(ctx, chat):
    prompt = every_kind()
    assert ctx.fit(prompt, model="gpt-4o").body == prompt
    fitted = chat.prepare(prompt, model="gpt-4o")
    assert fitted.body == prompt and fitted.report.budget.reserve == 500
    assert fitted.tokens == ctx.count(prompt, model="gpt-4o").tokens
    assert chat.prepare(pb.Prompt(), append_since=fitted.revision).body == prompt
    assert [each.message for each in chat.history().messages] == list(prompt.messages)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_typed_histories_are_repaired_and_cut(chat, dialect):
    script = Script(dialect).step("a", None).user("Use tabs.")
    for turn in range(50):
        prompt = to_prompt(script.step(prose(300, turn), "ok", thought="Hm.").body())
        prompt.messages[-1].blocks[-1].cache_marker.CopyFrom(MARKER)
        fitted = chat.prepare(prompt, model="gpt-4o", budget=5000)
        assert_valid(to_responses(fitted.body), "openai-responses")
        assert fitted.tokens <= 5000 and fitted.body.messages[-1] == prompt.messages[-1]
    assert fitted.report.hidden_messages and "Use tabs." in text_of(to_responses(fitted.body))


def test_a_stated_origin_decides_what_is_protected(chat):
    prompt = to_prompt(
        Script("anthropic")
        .say("?")
        .user("<a-b>MINE</a-b>")
        .say("?")
        .user("THEIRS " * 60)
        .steps(90)
        .body()
    )
    prompt.messages[2].blocks[0].origin = pb.ORIGIN_USER
    prompt.messages[4].blocks[0].origin = pb.ORIGIN_TOOL
    text = text_of(to_responses(chat.prepare(prompt, budget=2000, model="gpt-4o").body))
    assert "MINE" in text and "THEIRS " * 50 not in text


@pytest.mark.parametrize(
    "prompt",
    [
        pb.Prompt(messages=[pb.Message(blocks=[pb.Block(text="No role.")])]),
        pb.Prompt(messages=[pb.Message(role=99)]),
        pb.Prompt(messages=[pb.Message(role="ROLE_USER", blocks=[pb.Block()])]),
        pb.Prompt(tools=[pb.Tool(name="t", parameters_schema="{")]),
    ],
)
def test_malformed_prompts_are_refused(ctx, prompt):
    with pytest.raises(CtxdError) as error:
        ctx.fit(prompt)
    assert error.value.code == "INVALID_ARGUMENT"
