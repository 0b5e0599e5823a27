"""A turn that sends only what is new gives what the whole body would have given."""

import asyncio
import json
import random

import pytest
from anthropic.types import ToolUseBlock
from pydantic import BaseModel, Field, computed_field

from ctxd import AsyncClient, CtxdError
from ctxd.client.calls import Call, call
from ctxd.client.connection import Connection
from ctxd.v1 import conversation_pb2 as pb
from ctxd.v1.message_pb2 import Continuation, ModelRequest
from tests.histories import DIALECTS, Script, history, prose, text_of

BUDGET = 4000
HELLO = [{"role": "user", "content": "Hello."}]
MORE = [{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": "Go on."}]


def send(ctx, id, request_id="", **form):
    request = pb.PrepareRequest(
        conversation_id=id, request_id=request_id, request=ModelRequest(model="gpt-4o", **form)
    )
    return ctx._transport.unary(call(request, pb.PrepareResponse))


def continuing(request_id, kept, **body):
    return Continuation(request_id=request_id, kept=kept, body=json.dumps(body).encode())


def test_the_daemon_joins_a_continuation_to_the_last_history(ctx, chat):
    first = send(ctx, chat.id, "a", body=json.dumps({"messages": HELLO + MORE[:1]}).encode())
    assert first.history_key == "messages"
    reply = send(ctx, chat.id, "b", continuation=continuing("a", 1, messages=MORE, seed=1))
    assert json.loads(reply.fitted.body) == {"messages": HELLO + MORE, "seed": 1}


@pytest.mark.parametrize(
    "wrong",
    [
        continuing("other", 1, messages=MORE),
        continuing("a", 2, messages=MORE),
        continuing("a", -1, messages=MORE),
        continuing("a", 1, input=MORE),
    ],
)
def test_a_continuation_of_anything_else_is_refused(ctx, chat, wrong):
    send(ctx, chat.id, "a", body=json.dumps({"messages": HELLO}).encode())
    with pytest.raises(CtxdError) as error:
        send(ctx, chat.id, "b", continuation=wrong)
    assert error.value.reason == "CANNOT_CONTINUE"
    assert chat.history().total == 1


@pytest.mark.parametrize("dialect", DIALECTS)
def test_whatever_a_host_does_to_its_history_it_gets_what_the_bytes_get(ctx, chat, dialect):
    twin, script, rng = ctx.conversation(f"{chat.id}-twin"), Script(dialect), random.Random(7)
    for turn in range(60):
        change = rng.choice(["step"] * 5 + ["rewind", "edit", "frame", "rival", "preview"])
        if change == "rewind":
            del script.entries[max(1, len(script.entries) - 4) :]
        elif change == "edit":
            script.entries[0].update(Script(dialect, task=f"Task {turn}.").entries[0])
        elif change == "frame":
            script.system = f"It is turn {turn}."
        elif change == "rival":
            for each in (chat, twin):
                rivals = json.dumps(script.body(script.entries[:1])).encode()
                ctx.conversation(each.id).prepare(rivals, budget=BUDGET)
        body = script.step(prose(300, turn)).body()
        options = {"budget": BUDGET, "dry_run": change == "preview"}
        ours, theirs = (
            chat.prepare(body, **options),
            twin.prepare(json.dumps(body).encode(), **options),
        )
        assert (ours.body, ours.report) == (json.loads(theirs.body), theirs.report)


def test_a_change_deep_inside_an_old_message_is_seen(chat):
    script = Script("anthropic").step("first output").steps(2)
    chat.prepare(script.body())
    script.entries[2]["content"][0]["content"] = "changed output"
    chat.prepare(script.steps(1).body())
    assert "changed output" in str(chat.history())


def test_a_change_inside_an_old_sdk_object_is_seen(chat):
    call = ToolUseBlock(type="tool_use", id="a", name="bash", input={"force": 1})
    result = {"type": "tool_result", "tool_use_id": "a", "content": "Done."}
    messages = [*HELLO, {"role": "assistant", "content": [call]}]
    messages.append({"role": "user", "content": [result]})
    changes = [
        (lambda: None, b'"force":1'),
        (lambda: call.input.update(force=True), b'"force":true'),
        (lambda: setattr(call, "name", "shell"), b'"shell"'),
        (lambda: setattr(call, "unlisted", "field"), b'"unlisted"'),
    ]
    for change, expected in changes:
        change()
        for _ in range(3):
            messages += MORE
            chat.prepare({"model": "claude-sonnet-4-5", "messages": messages})
            assert expected in chat.history().messages[1].entry


def test_a_change_to_what_an_old_object_computes_is_seen(chat):
    parts = ["The first draft."]

    class Draft(BaseModel):
        role: str = "user"

        @computed_field
        def content(self) -> str:
            return " ".join(parts)

    messages = [Draft()]
    for _ in range(4):
        parts.append("And more.")
        chat.prepare({"model": "gpt-4o", "messages": messages})
        assert json.loads(chat.history().messages[0].entry)["content"] == " ".join(parts)
        parts.pop()
        for _ in range(2):
            messages += MORE
            chat.prepare({"model": "gpt-4o", "messages": messages})


def test_a_field_that_is_not_sent_may_lead_back_to_the_history(chat):
    class Linked(BaseModel):
        role: str = "user"
        content: str = "Hello."
        thread: object = Field(exclude=True)

    messages = []
    messages.append(Linked(thread=messages))
    for _ in range(3):
        messages += MORE
        chat.prepare({"model": "gpt-4o", "messages": messages})
    assert len(chat.history().messages) == len(messages)


def test_a_new_handle_leaves_out_what_the_client_has_sent(ctx, chat, monkeypatch):
    script, forms, start = Script("gemini").steps(2), [], Connection.start

    def noting(self, call, *rest):
        forms.append(call.request.request.WhichOneof("form"))
        return start(self, call, *rest)

    monkeypatch.setattr(Connection, "start", noting)
    for _ in range(2):
        body = script.steps(1).body()
        assert ctx.conversation(chat.id).prepare(body).body == body
    assert forms == ["body", "continuation"]


def test_a_history_may_outgrow_one_request(chat):
    """Which shows that the client leaves out what it has sent."""
    script = Script("openai-responses")
    for turn in range(3):
        image = {
            "type": "input_image",
            "image_url": f"https://example.com/{turn}/" + "a" * 23_000_000,
        }
        script.say("Next.").entries.append({"role": "user", "content": [image]})
        assert len(history(chat.prepare(script.body()).body)) == len(script.entries)


def test_the_asyncio_client_sends_the_whole_body_when_it_must(daemon, ctx, chat):
    async def turns():
        async with AsyncClient(home=daemon.home.path) as client:
            ours, script = client.conversation(chat.id), Script("gemini").steps(2)
            await ours.prepare(script.body())
            chat.delete()
            return await ours.prepare(script.user("Once more.").body())

    assert "Fix the failing build." in text_of(asyncio.run(turns()).body)
    assert chat.history().total == 6


def test_a_call_whose_reply_is_converted_still_sends_the_whole_body_when_it_must(ctx, chat):
    def preparing(whole=None, **form):
        request = pb.PrepareRequest(conversation_id=chat.id, request={"model": "gpt-4o"} | form)
        return Call(request, pb.PrepareResponse.FromString, whole=whole)

    whole = preparing(body=json.dumps({"messages": HELLO + MORE}).encode())
    short = preparing(lambda: whole, continuation=continuing("unknown", 1, messages=MORE))
    body = ctx._transport.unary(short.then(lambda reply: json.loads(reply.fitted.body)))
    assert body == {"messages": HELLO + MORE}


def test_a_redaction_drops_the_request_that_is_kept_for_continuing(ctx, chat):
    send(ctx, chat.id, "a", body=json.dumps({"messages": HELLO + MORE}).encode())
    chat.redact(1)
    with pytest.raises(CtxdError) as error:
        send(ctx, chat.id, "b", continuation=continuing("a", 3, messages=MORE))
    assert error.value.reason == "CANNOT_CONTINUE"


@pytest.mark.faults
def test_a_history_too_large_for_one_request_goes_on_after_a_restart(new_daemon):
    daemon, script = new_daemon(), Script("anthropic")
    for _ in range(70):
        script.step(f"{len(script.body()['messages'])} " + "lorem ipsum dolor sit amet\n" * 37_000)
    with daemon.client(timeout=None) as ctx:
        chat = ctx.conversation("large")
        sent = chat.prepare(script.body()).body
        daemon.restart()
        assert chat.prepare(script.body()).body == sent
        assert ctx.conversation("large").prepare(script.body()).body == sent
        assert chat.history(limit=1).total == len(script.body()["messages"])


@pytest.mark.faults
def test_what_is_new_in_a_turn_may_be_too_large_for_one_request(chat):
    body = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Look."}]}
    chat.prepare(body)
    for turn in range(3):
        image = {"url": f"https://example.com/{turn}/{'a' * 23_000_000}"}
        body["messages"] += [
            {"role": "assistant", "content": "Next."},
            {"role": "user", "content": [{"type": "image_url", "image_url": image}]},
        ]
    assert chat.prepare(body).report.messages_before == 7
