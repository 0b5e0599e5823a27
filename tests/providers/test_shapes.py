"""Shapes that ctxd would misread are refused by name, and near misses are read."""

import json

import pytest

from ctxd.errors import InvalidArgument
from tests.histories import DIALECTS, Script, assert_valid, history, text_of
from tests.providers.checks import said, times
from tests.test_fitting import png

TASK = {"role": "user", "content": "Fix the build."}
CALL = {"toolCallId": "t1", "toolName": "bash"}
FUNCTION = {"name": "bash", "description": "Run it.", "parameters": {"type": "object"}}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Vercel AI SDK", said("assistant", {"type": "tool-call", **CALL, "input": {}})),
        ("Vercel AI SDK", said("tool", {"type": "tool-result", **CALL, "output": {"value": "a"}})),
        ("Vercel AI SDK", said("user", {"type": "image", "image": "aGk="})),
        ("Vercel AI SDK", said("user", {"type": "file", "data": "aGk=", "mediaType": "text/csv"})),
        ("Vercel AI SDK", {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}),
        ("Vercel AI SDK", {"role": "assistant", "content": "Ok.", "toolInvocations": [CALL]}),
        ("LangChain", {"type": "human", "data": {"content": "Hi", "additional_kwargs": {}}}),
        ("LangChain", {"lc": 1, "type": "constructor", "kwargs": {"content": "Hi"}}),
        ("LangChain", {"role": "assistant", "tool_calls": [{"name": "a", "args": {}, "id": "1"}]}),
        ("Pydantic AI", {"kind": "request", "parts": [{"part_kind": "text", "content": "Hi"}]}),
        ("LlamaIndex", {"role": "user", "blocks": [{"block_type": "text", "text": "Hi"}]}),
        ("Semantic Kernel", {"role": "user", "items": [{"content_type": "text", "text": "Hi"}]}),
        ("pi message", said("assistant", {"type": "toolCall", "id": "1", "arguments": {}})),
        ("AutoGen", {"source": "user", "content": "Hi", "type": "UserMessage"}),
        ("Claude Code", {"type": "user", "message": TASK}),
        ("Codex", {"type": "response_item", "payload": TASK}),
        ("ShareGPT", {"from": "human", "value": "Hi"}),
        ('under "text"', {"role": "user", "text": "Hi"}),
        ('under "toolCalls"', {"role": "assistant", "content": "Ok.", "toolCalls": [FUNCTION]}),
    ],
)
def test_a_frameworks_message_is_refused_by_name(ctx, chat, name, message):
    for model, call in (("gpt-4o", ctx.count), ("claude-sonnet-4-5", chat.prepare)):
        with pytest.raises(InvalidArgument, match=rf"messages\[1\].*{name}") as refused:
            call({"model": model, "messages": [TASK, message]})
        assert refused.value.reason == "UNKNOWN_SHAPE"


@pytest.mark.parametrize(
    "fields",
    [
        {"available_tools": [FUNCTION]},
        {"tool_definitions": [{"type": "function", "function": FUNCTION}]},
        {"tools": {"bash": {"description": "Run it.", "inputSchema": {"type": "object"}}}},
        {"system_prompt": "Be brief."},
    ],
)
def test_a_log_with_its_frame_under_other_keys_is_refused(daemon, tmp_path, fields):
    log = tmp_path / "log.json"
    log.write_text(json.dumps({"model": "gpt-4o", "messages": [TASK]} | fields))
    done = daemon.run("count", log, check=False)
    assert done.returncode and f'under "{next(iter(fields))}"' in done.stderr


def test_such_keys_are_only_data_in_a_calls_arguments(ctx):
    arguments = {"toolCalls": [CALL], "content": [{"type": "tool-call", **CALL}]}
    body = Script("anthropic").step(json.dumps(arguments), arguments=arguments).body()
    assert ctx.fit(body).body == body


def test_geminis_wrapper_is_counted_and_fitted_in_place(ctx, chat):
    inner = Script("gemini", model="models/gemini-2.5-pro").steps(20).body()
    body = {"generateContentRequest": inner}
    assert ctx.count(body).tokens == ctx.count(inner).tokens and chat.prepare(body).body == body
    cut = ctx.fit(inner, budget=2000).body
    assert ctx.fit(body, budget=2000).body == {"generateContentRequest": cut} != body


@pytest.mark.parametrize("dialect", DIALECTS)
def test_half_a_character_is_replaced_and_whole_ones_stay(chat, dialect):
    def body(half):
        text = f"\\ud83d \U0001f4e6 한 crate {half}"
        return Script(dialect, system=text).step(text, text=text).body()

    chat.pin("A pin \udc00.")
    fitted = chat.prepare(body("\ud83d"))
    assert history(fitted.body)[:-1] == history(body("\ufffd")) and fitted.report.repairs
    assert json.dumps(fitted.body, ensure_ascii=False).encode()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_half_a_character_is_replaced_where_no_model_reads_it_too(ctx, chat, dialect):
    def body(half):
        script = Script(dialect).step("ok")
        script.extra = {"metadata": {"user_id": f"Zo {half}"}}
        script.entries[0]["label"] = half
        return script.body()

    assert ctx.fit(body("\ud83d")).body == chat.prepare(body("\ud83d")).body == body("\ufffd")


def test_an_invented_result_names_its_calls_toolset(ctx):
    script = Script("anthropic", model="claude-opus-5").step(None).user("Go on.")
    script.entries[1]["content"][0]["toolset_name"] = "browser"
    assert history(ctx.fit(script.body()).body)[2]["content"][0]["toolset_name"] == "browser"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_result_without_its_call_keeps_all_that_it_holds(ctx, dialect):
    data = png(50, 50)
    url, source = f"data:image/png;base64,{data}", {"type": "base64", "data": data}
    parts = {
        "anthropic": [{"type": "image", "source": source}, {"type": "new", "note": "Seen."}],
        "openai-chat": [{"type": "image_url", "image_url": {"url": url}}, {"type": "Seen."}],
        "openai-responses": [{"type": "input_image", "image_url": url}, {"type": "Seen."}],
    }
    script = Script(dialect).step(parts.get(dialect, "Seen."))
    if dialect == "gemini":
        media = {"inlineData": {"mimeType": "image/png", "data": data}}
        script.entries[-1]["parts"][0]["functionResponse"]["parts"] = [media]
    del script.entries[1]
    fitted = ctx.fit(script.body(), dialect=dialect).body
    assert_valid(fitted, dialect)
    assert times(fitted, data) == 1 and "Seen." in text_of(fitted)
