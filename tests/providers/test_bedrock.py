"""Bedrock Converse, as boto3 takes it. Every fitted body goes through botocore's validation."""

import base64
import json

import botocore.session
import pytest

from ctxd.errors import CannotFit, InvalidArgument
from ctxd.messages.request import read_request
from tests.histories import BEDROCK, Script, assert_valid, extends, history, prose, text_of
from tests.providers.checks import assert_bedrock_accepts, converse_on_the_wire, said, times
from tests.test_fitting import png

CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
POINT = {"cachePoint": {"type": "default"}}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOL = {"toolSpec": {"name": "bash", "description": "Run it.", "inputSchema": {"json": SCHEMA}}}


def bedrock(model=CLAUDE, **options):
    script = Script(BEDROCK, model=model, **options)
    script.extra = {"toolConfig": {"tools": [TOOL, POINT]}, "inferenceConfig": {"maxTokens": 700}}
    return script


def image(width=100, padding=0):
    data = base64.b64decode(png(width, 100)) + bytes(padding)
    return {"image": {"format": "png", "source": {"bytes": data}}}


def document(name="notes"):
    return {"document": {"format": "txt", "name": name, "source": {"bytes": b"Plain words."}}}


def every_block():
    script = bedrock(task="")
    guarded = {"guardContent": {"text": {"text": "Is this allowed?"}}}
    video = {"video": {"format": "mp4", "source": {"s3Location": {"uri": "s3://films/a.mp4"}}}}
    written = {"document": {"name": "b", "source": {"text": prose(300)}}}
    found = {"searchResult": {"source": "a", "title": "A", "content": [{"text": prose(300)}]}}
    cited = {"citationsContent": {"content": [{"text": prose(300)}], "citations": [{"title": "A"}]}}
    served = {"toolUseId": "s1", "name": "nova_grounding", "input": {}, "type": "server_tool_use"}
    script.entries = [
        said("user", {"text": "Look."}, image(), document(), video, guarded, POINT),
        said(
            "assistant",
            {"reasoningContent": {"redactedContent": b"\xff\x00sealed"}},
            {"toolUse": served},
            {"toolResult": {"toolUseId": "s1", "content": [{"text": prose(300)}]}},
            cited,
        ),
        said("user", {"text": "More."}, written, found),
    ]
    return script.step([{"json": {"rows": [prose(300)]}}, image(), found])


def test_a_request_that_fits_comes_back_with_the_hosts_own_bytes(ctx, chat):
    body = every_block().body()
    assert_bedrock_accepts(body)
    assert chat.prepare(body).body == body and not ctx.fit(body).report.repairs
    assert chat.prepare(body).report.budget.reserve == 700


@pytest.mark.parametrize("budget", [18_000, 22_000, 34_000])
def test_every_kind_of_block_is_valid_after_a_cut(chat, budget):
    script = every_block()
    for number in range(40):
        script.step([{"text": prose(400, number)}, image()], thought="Hm.")
    fitted = chat.prepare(script.body(), budget=budget)
    assert fitted.report.changes and fitted.tokens <= budget
    assert_bedrock_accepts(fitted.body)


def test_it_is_recognised_from_any_part_of_the_body(ctx):
    messages, system = bedrock().step("ok").entries, [{"text": "Be brief."}]
    for body in ({"messages": messages[:1]}, {"messages": messages, "system": system}):
        named = ctx.count(body, model=CLAUDE, dialect=BEDROCK)
        assert ctx.count(body, model=CLAUDE).tokens == named.tokens


def test_each_block_that_botocore_knows_shows_the_dialect():
    service = botocore.session.get_session().get_service_model("bedrock-runtime")
    media = {key: {"source": {}} for key in ("image", "document", "video", "audio")}
    values = {"text": "Hello."} | media
    for key in service.shape_for("ContentBlock").members:
        body = {"messages": [said("user", {key: values.get(key, {})})]}
        assert read_request(json.dumps(body).encode()).dialect.name == BEDROCK, key


def test_a_managed_prompt_gets_no_tools_beside_its_own(ctx):
    script = bedrock("arn:aws:bedrock:us-east-1:123456789012:prompt/ABCDEFGHIJ:1").step("ok")
    body = {"modelId": script.body()["modelId"], "messages": script.entries}
    assert ctx.fit(body, model=CLAUDE).body == body


@pytest.mark.parametrize("is_named", [False, True])
def test_claude_costs_the_same_as_in_its_own_dialect(ctx, is_named):
    own = Script("anthropic", model="claude-sonnet-4-5").step(prose(200), thought="Hm.")
    own.extra = {"tools": [{"name": "bash", "description": "Run it.", "input_schema": SCHEMA}]}
    body = bedrock().step(prose(200), thought="Hm.").body()
    if is_named:
        own.extra["tool_choice"] = {"type": "tool", "name": "bash"}
        body["toolConfig"]["toolChoice"] = {"tool": {"name": "bash"}}
    assert ctx.count(body).tokens == ctx.count(own.body()).tokens


@pytest.mark.parametrize("as_bytes", [True, False])
@pytest.mark.parametrize("system", ["Be brief.", " "])
def test_a_message_that_ctxd_rewrites_has_its_media_as_the_host_gave_it(chat, as_bytes, system):
    script = bedrock(task="", system=system)
    script.entries.append(said("user", {"text": "Look."}, image()))
    body = script.body()
    wire = converse_on_the_wire(body)
    chat.pin("Never push to main.")
    fitted = chat.prepare(body if as_bytes else wire, model=CLAUDE).body
    [message] = (converse_on_the_wire(fitted) if as_bytes else fitted)["messages"]
    assert message["content"][:2] == wire["messages"][0]["content"]
    assert "Never push" in message["content"][2]["text"] and bool(fitted["system"]) == (
        system != " "
    )


def test_bytes_in_a_calls_input_or_a_json_result_are_left_alone(chat):
    lookalike = {"image": {"source": {"bytes": "not base64"}}}
    script = bedrock(LLAMA).step([{"json": lookalike}, image()], arguments=lookalike)
    chat.pin("Never push to main.")
    result = history(chat.prepare(script.body()).body)[-1]["content"][0]["toolResult"]
    assert result["content"][:2] == [{"json": lookalike}, image()]


def test_a_cache_point_may_move_without_changing_the_history(chat):
    script, earlier = bedrock(), None
    for number in range(12):
        entries = json.loads(json.dumps(script.step("ok", text=prose(300, number)).entries))
        entries[-1]["content"].append(POINT)
        fitted = chat.prepare(script.body(entries), budget=3000)
        assert times(history(fitted.body), "cachePoint") == 1
        assert history(fitted.body)[-1] == entries[-1]
        plain = {"messages": [*history(fitted.body)[:-1], script.entries[-1]]}
        if earlier and not fitted.report.changes:
            assert extends(plain, earlier[0]) and fitted.report.cached_prefix_tokens == earlier[1]
        earlier = plain, fitted.tokens
    assert fitted.report.hidden_messages


@pytest.mark.parametrize("model", [CLAUDE, LLAMA])
def test_a_broken_history_is_mended(ctx, model):
    script = bedrock(model).user("And the tests.").step(None, "ok").user("Stop.").say(" ").user("?")
    script.step([image()]).step("ok").say("One.").say("Two.").user("Go on.")
    del script.entries[7]
    call, result = (entry["content"][0] for entry in script.entries[-5:-3])
    call["toolUse"]["toolUseId"] = result["toolResult"]["toolUseId"] = "call|" + "x" * 80
    fitted = ctx.fit(script.body()).body
    assert_bedrock_accepts(fitted)
    assert_valid(fitted, BEDROCK)
    assert all(text in text_of(fitted) for text in ("And the tests.", "Stop.", "One.", "Two."))
    assert any(image() in message["content"] for message in history(fitted))


@pytest.mark.parametrize("config", [{}, {"toolConfig": {"tools": []}}])
def test_calls_with_no_tools_get_a_tool_that_does_nothing(ctx, chat, config):
    script = bedrock()
    script.extra = config
    first = chat.prepare(script.body())
    assert first.body == script.body()
    script.step([image()])
    appended = chat.prepare({"messages": script.entries[1:]}, append_since=first.revision)
    for fitted in (ctx.fit(script.body()), chat.prepare(script.body(), cache=False)):
        assert_bedrock_accepts(fitted.body)
        assert history(fitted.body) == script.entries
        assert [repair.kind for repair in fitted.repairs] == ["missing_field"]
        assert fitted.body["toolConfig"] == appended.body["toolConfig"]
    assert not ctx.fit(fitted.body).repairs


def test_a_host_that_gives_its_tools_elsewhere_gets_no_others(ctx, chat):
    script = bedrock().step("ok")
    part = {"messages": script.entries}
    assert ctx.fit(part).body == part
    first = chat.prepare(script.body())
    more = {"modelId": CLAUDE, "messages": script.step("ok").entries[-2:]}
    assert chat.prepare(more, append_since=first.revision).body == script.body()


@pytest.mark.parametrize(
    ("beside", "messages"),
    [
        ({"text": "<environment_details>Two tabs are open.</environment_details>"}, 3),
        ({"text": "Please use tabs, not spaces."}, 5),
        (image(), 5),
    ],
)
def test_what_a_host_puts_beside_results_moves_if_the_model_refuses_it(ctx, chat, beside, messages):
    script = bedrock(LLAMA).step("ok", "fine")
    script.entries[-1]["content"].append(beside)
    chat.pin("Never push.")
    first = chat.prepare(script.body())
    assert len(history(first.body)) == messages and first.repairs
    assert text_of(beside) in text_of(first.body)
    second = chat.prepare(script.step("ok").body())
    assert extends(second.body, first.body)
    assert_bedrock_accepts(second.body)
    assert not ctx.fit(script.body() | {"modelId": CLAUDE}).repairs


def test_a_history_ends_with_the_user_unless_the_model_takes_a_prefill(ctx):
    body = bedrock().say("The answer is").body()
    assert ctx.fit(body).body == body
    assert_bedrock_accepts(ctx.fit(body | {"modelId": LLAMA}).body)


@pytest.mark.parametrize(
    ("media", "problem"),
    [
        ([image()] * 21, "21 images"),
        ([document(f"d{n}") for n in range(6)], "6 documents"),
        ([image(8001)], "8,001 pixels"),
        ([image(padding=3_750_000)], "in one image"),
    ],
)
def test_each_message_keeps_to_bedrocks_caps(chat, media, problem):
    script = bedrock().step(*([each] for each in media))
    fitted = chat.prepare(script.body())
    assert times(fitted.body, '"source"') < len(media) and fitted.report.changes
    assert_bedrock_accepts(fitted.body)
    script.say("Ok.").entries.append(said("user", {"text": "And these."}, *media))
    with pytest.raises(CannotFit, match=problem):
        chat.prepare(script.body())


def test_many_images_in_separate_messages_are_within_the_caps(ctx):
    script = bedrock()
    for _ in range(25):
        script.step([image()])
    assert ctx.fit(script.body()).body == script.body()


def test_the_context_tools_are_valid_and_are_counted(ctx):
    script = bedrock()
    before = ctx.count(script.body()).tokens
    script.extra["toolConfig"]["tools"] += ctx.context_tools(BEDROCK)
    assert_bedrock_accepts(script.body())
    assert ctx.count(script.body()).tokens > before + 300


def test_an_erased_message_is_valid(chat):
    script = bedrock().step("hunter2", arguments={"password": "hunter2"})
    chat.prepare(script.body())
    chat.redact(-1), chat.redact(-2)
    fitted = chat.prepare(script.body()).body
    assert "hunter2" not in text_of(fitted)
    assert_bedrock_accepts(fitted)


def test_boto3s_response_and_errors_are_read(ctx, chat):
    from botocore.exceptions import ClientError

    def error(code, message, status):
        response = {"Error": {"Code": code, "Message": message}}
        return ClientError(response | {"ResponseMetadata": {"HTTPStatusCode": status}}, "Converse")

    body = bedrock().steps(20).body()
    tokens = chat.prepare(body).tokens
    usage = {"inputTokens": 9, "cacheReadInputTokens": tokens - 9, "outputTokens": 5}
    reply = {"message": said("assistant", {"reasoningContent": {"redactedContent": b"\xff"}})}
    response = {"output": reply, "usage": usage | {"totalTokens": tokens + 5}}
    assert chat.record_usage(response).input_tokens == tokens
    busy = error("ThrottlingException", "Too many tokens for this account", 429)
    assert not chat.report_error(busy).overflow
    too_long = error("ValidationException", "Input is too long for requested model.", 400)
    assert chat.report_error(too_long).retry and chat.prepare(body).tokens < 0.75 * tokens


def test_a_block_in_another_format_is_refused(ctx):
    body = {"modelId": CLAUDE, "messages": [said("user", {"type": "text", "text": "Hi"})]}
    with pytest.raises(InvalidArgument, match=r"messages\[0\].*exactly one key"):
        ctx.fit(body)


def test_a_blank_result_gets_a_text_where_it_would_be_refused(ctx):
    fitted = ctx.fit(bedrock().step("\n", "ok").body())
    assert times(fitted.body, "(no output)") == len(fitted.repairs) == 1
    body = Script("anthropic", model="claude-opus-5").step("", "").body()
    assert ctx.fit(body).body == body
    body["messages"][-1]["content"][1]["is_error"] = True
    fitted = ctx.fit(body | {"system": "\n"}).body
    assert [result["content"] for result in history(fitted)[-1]["content"]] == ["", "(no output)"]
    assert not fitted["system"]
