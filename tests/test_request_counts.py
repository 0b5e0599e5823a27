"""Counts of whole requests, in every dialect and for every family."""

import base64
import json
import random
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from benchmarks.accuracy import ctxd_count
from benchmarks.recordings import recordings
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.request import read_request
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.breakdown import count_request
from ctxd.tokens.counter import Counter
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.tokens.usage import usage_in

CLAUDE = "claude-sonnet-4-5"
MODELS = [
    CLAUDE,
    "gpt-4o",
    "gpt-5.4",
    "gemini-2.0-flash",
    "gemini-2.5-pro",
    "gemini-3-pro",
    "qwen3",
]
PROSE = "The quick brown fox jumps over the lazy dog. " * 40
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": PROSE}}}
TOOL = {"name": "read", "description": "Reads a file."}
ARGUMENTS = {"path": "src/app.py"}


def counter_and_messages(model, body, dialect=None):
    request = read_request(json.dumps(body).encode(), DIALECTS.get(dialect), model)
    counter = Counter(model, tokenizer_for(model), request.frame)
    return counter, [entry.message for entry in request.entries()]


def count(model, body, dialect=None):
    result = count_request(*counter_and_messages(model, body, dialect))
    assert result.tokens == sum(astuple(result.by_kind)) == result.frame + sum(result.by_message)
    assert min(astuple(result.by_kind)) >= 0
    return result


def user(*content):
    return {"role": "user", "content": list(content)}


def text(words):
    return {"type": "text", "text": words}


def encoded(data):
    return base64.b64encode(data).decode()


def noise(length):
    return encoded(random.Random(1).randbytes(length * 3 // 4))


def png(width, height):
    header = b"\x89PNG\r\n\x1a\n" + struct.pack(
        ">I4sII5B", 13, b"IHDR", width, height, 8, 2, 0, 0, 0
    )
    return encoded(header + bytes(30_000))


def inline(data, kind="image", media_type="image/png"):
    return {"type": kind, "source": {"type": "base64", "media_type": media_type, "data": data}}


def count_parts(model, *parts):
    return count(model, {"messages": [user(*parts)]}, "anthropic")


def agent_run(dialect):
    """The same system prompt, tool, question, call and result, in any dialect."""
    ask = {"role": "user", "content": "Read it."}
    function = TOOL | {"parameters": SCHEMA}
    call = {"name": "read", "arguments": json.dumps(ARGUMENTS, separators=(",", ":"))}
    use = {"type": "tool_use", "id": "a", "name": "read", "input": ARGUMENTS}
    result = {"type": "tool_result", "tool_use_id": "a", "content": PROSE}
    answer = {"functionResponse": {"name": "read", "response": {"output": PROSE}}}
    blocks = {
        "system": PROSE,
        "tools": [TOOL | {"input_schema": SCHEMA}],
        "messages": [
            ask,
            {"role": "assistant", "content": [use]},
            {"role": "tool" if dialect == "typed" else "user", "content": [result]},
        ],
    }
    return {
        "openai-chat": {
            "tools": [{"type": "function", "function": function}],
            "messages": [
                {"role": "system", "content": PROSE},
                ask,
                {"role": "assistant", "tool_calls": [{"id": "a", "function": call}]},
                {"role": "tool", "tool_call_id": "a", "content": PROSE},
            ],
        },
        "openai-responses": {
            "instructions": PROSE,
            "tools": [{"type": "function"} | function],
            "input": [
                ask,
                {"type": "function_call", "call_id": "a"} | call,
                {"type": "function_call_output", "call_id": "a", "output": PROSE},
            ],
        },
        "gemini": {
            "systemInstruction": {"parts": [{"text": PROSE}]},
            "tools": [{"functionDeclarations": [function]}],
            "contents": [
                {"role": "user", "parts": [{"text": "Read it."}]},
                {"role": "model", "parts": [{"functionCall": {"name": "read", "args": ARGUMENTS}}]},
                {"role": "user", "parts": [answer]},
            ],
        },
        "bedrock-converse": {
            "system": [{"text": PROSE}],
            "toolConfig": {"tools": [{"toolSpec": TOOL | {"inputSchema": {"json": SCHEMA}}}]},
            "messages": [
                user({"text": "Read it."}),
                {
                    "role": "assistant",
                    "content": [
                        {"toolUse": {"toolUseId": "a", "name": "read", "input": ARGUMENTS}}
                    ],
                },
                user({"toolResult": {"toolUseId": "a", "content": [{"text": PROSE}]}}),
            ],
        },
    }.get(dialect, blocks)


@pytest.mark.parametrize(
    ("dialect", "share"),
    [("openai-chat", 0.97), ("openai-responses", 0.97), ("anthropic", 0.97), ("gemini", 0.95)],
)
def test_recorded_requests_match_the_bill(shared, dialect, share):
    rows = recordings(dialect)
    assert sum(row.is_close(ctxd_count(row)) for row in rows) >= share * len(rows) > 0


def test_plain_chat_is_exact():
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    result = count("gpt-4o", {"messages": messages})
    assert (result.tokens, result.accuracy, result.doubt) == (3 + 4 + 3 + 4 + 1, Accuracy.EXACT, 0)
    messages[1]["name"] = "guest"
    assert count("gpt-4o", {"messages": messages}).tokens == result.tokens + 2


@pytest.mark.parametrize("model", MODELS)
def test_the_whole_request_counts_by_its_model_in_any_dialect(model):
    prose = tokenizer_for(model).count(PROSE)
    results = {name: count(model, agent_run(name), name) for name in DIALECTS}
    for result in results.values():
        kinds = result.by_kind
        assert kinds.system == prose
        assert min(kinds.tools, kinds.tool_results) >= prose - 2
        assert kinds.tool_calls > 0
    # OpenAI's Responses API has a shorter hidden prompt than its Chat API.
    totals = [r.tokens for name, r in results.items() if "gpt" not in model or "resp" not in name]
    assert max(totals) == min(totals)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("gpt-4o", {"response_format": {"json_schema": {"name": "a", "schema": SCHEMA}}}),
        ("gpt-5", {"text": {"format": {"type": "json_schema", "name": "a", "schema": SCHEMA}}}),
        (CLAUDE, {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
        ("gemini-2.0-flash", {"generationConfig": {"responseSchema": SCHEMA}}),
        ("qwen3", {"format": SCHEMA}),
    ],
)
def test_a_response_schema_counts(model, fields):
    key = "input" if "text" in fields else "contents" if "gemini" in model else "messages"
    body = {key: [user(text("Hi"))] if key == "messages" else "Hi"}
    added = count(model, body | fields).tokens - count(model, body).tokens
    assert added >= tokenizer_for(model).count(PROSE) - 2


@pytest.mark.parametrize(
    ("model", "added"), [("claude-opus-4-1", 2), (CLAUDE, 92), ("claude-opus-4-7", 129)]
)
def test_forcing_a_call_adds_what_anthropic_documents(model, added):
    body = agent_run("anthropic")
    forced = count(model, body | {"tool_choice": {"type": "any"}})
    assert forced.by_kind.tools - count(model, body).by_kind.tools == added


def test_a_deferred_tool_counts_where_it_is_loaded():
    body = agent_run("anthropic")
    before, _ = counter_and_messages(CLAUDE, body)
    body["tools"].append({"name": "later", "input_schema": SCHEMA, "defer_loading": True})
    body["messages"][2]["content"][0]["content"] = [
        {"type": "tool_reference", "tool_name": "later"}
    ]
    after, _ = counter_and_messages(CLAUDE, body)
    assert after.frame_cost == before.frame_cost
    assert after.key != before.key
    assert count(CLAUDE, body).by_kind.tool_results > tokenizer_for(CLAUDE).count(PROSE)


def test_tools_inside_a_namespace_count():
    body = agent_run("openai-responses")
    grouped = body | {"tools": [{"type": "namespace", "name": "files", "tools": body["tools"]}]}
    assert count("gpt-5.4", grouped).tokens == count("gpt-5.4", body).tokens


@pytest.mark.parametrize("model", [*MODELS, "claude-opus-4-8"])
def test_each_step_of_a_long_run_costs_the_same(model):
    body = agent_run("anthropic")
    body["messages"] += body["messages"][1:] * 30
    by_message = count(model, body).by_message
    assert by_message[1:] == by_message[1:3] * 31


def test_a_new_system_prompt_keeps_the_key():
    body = agent_run("anthropic")
    first, _ = counter_and_messages(CLAUDE, body)
    second, _ = counter_and_messages(CLAUDE, body | {"system": "It is noon.", "tools": []})
    assert first.key == second.key


def thinking_run(thought, signature):
    thinking = {"type": "thinking", "thinking": thought, "signature": signature}
    return [user(text("Why?")), {"role": "assistant", "content": [thinking, text("Because.")]}]


@pytest.mark.parametrize(("model", "stays"), [(CLAUDE, False), ("claude-opus-4-5", True)])
def test_thinking_lapses_at_a_new_turn_unless_the_model_keeps_it(model, stays):
    messages = thinking_run(PROSE, noise(300))
    during = count(model, {"messages": messages}).by_kind.reasoning
    after = count(model, {"messages": [*messages, user(text("And?"))]}).by_kind.reasoning
    assert during == tokenizer_for(model).count(PROSE)
    assert after == (during if stays else 0)


def test_the_doubt_of_reasoning_lapses_with_it():
    messages = [*thinking_run(PROSE * 9, noise(300)), user(text("And?"))]
    assert count(CLAUDE, {"messages": messages}).doubt < 10


def test_hidden_reasoning_is_estimated_from_its_signature_and_lapses():
    signature = noise(8000)
    call = {"functionCall": {"name": "read", "args": {}}, "thoughtSignature": signature}
    ask = {"role": "user", "parts": [{"text": "Go."}]}
    blocks = [{"type": "thinking", "thinking": "", "signature": signature}]
    runs = [
        (CLAUDE, "messages", thinking_run("", signature)),
        (CLAUDE, "messages", [user(text("Go.")), {"role": "assistant", "thinking_blocks": blocks}]),
        (
            "gpt-5",
            "input",
            [user(text("Go.")), {"type": "reasoning", "encrypted_content": signature}],
        ),
        ("gemini-3-pro", "contents", [ask, {"role": "model", "parts": [call]}]),
    ]
    for model, key, history in runs:
        dialect = "openai-chat" if "thinking_blocks" in history[1] else None
        result = count(model, {key: history}, dialect)
        assert 1200 < result.by_kind.reasoning < 2000
        assert result.accuracy is Accuracy.ESTIMATED
        assert count(model, {key: [*history, history[0]]}, dialect).by_kind.reasoning == 0


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        (CLAUDE, (1000, 1000), 36 * 36 + 3),
        (CLAUDE, (8000, 8000), 39 * 39 + 3),
        (CLAUDE, (8000, 10), 56 + 3),
        ("claude-opus-4-7", (1920, 1080), 69 * 39 + 3),
        ("claude-3-5-haiku-20241022", (640, 480), 24 * 18 + 3),
        ("gpt-4o", (1024, 1024), 765),
        ("gpt-4o", (2048, 4096), 1105),
        ("gpt-4o-mini", (100, 100), 2833 + 5667),
        ("gpt-4.1-mini", (1024, 1024), 1659),
        ("gpt-5.6", (3200, 3200), 12_000),
        ("gemini-2.0-flash", (384, 384), 258),
        ("gemini-2.0-flash", (960, 540), 258 * 7),
        ("gemini-3-pro", (100, 100), 33 * 33),
    ],
)
def test_an_image_counts_by_its_dimensions(model, size, tokens):
    assert count_parts(model, inline(png(*size))).by_kind.images == tokens


def test_detail_and_resolution_lower_an_images_cost():
    url = {"url": f"data:image/png;base64,{png(2000, 2000)}", "detail": "low"}
    body = {"messages": [user({"type": "image_url", "image_url": url})]}
    assert count("gpt-4o", body).by_kind.images == 85
    part = {"inlineData": {"mimeType": "image/png", "data": png(500, 500)}}
    config = {"mediaResolution": "MEDIA_RESOLUTION_LOW"}
    body = {"contents": [{"parts": [part]}], "generationConfig": config}
    assert count("gemini-3-pro", body).by_kind.images == 16 * 16
    body = {
        "contents": [{"parts": [part | {"mediaResolution": {"level": "MEDIA_RESOLUTION_LOW"}}]}]
    }
    assert count("gemini-3-pro", body).by_kind.images == 16 * 16


def test_a_wrapped_jpeg_with_large_profiles_is_measured():
    profile = b"\xff\xe2" + struct.pack(">H", 60_002) + bytes(60_000)
    frame = b"\xff\xc0" + struct.pack(">HBHHB", 17, 8, 280, 560, 3) + bytes(9)
    data = base64.encodebytes(b"\xff\xd8" + 3 * profile + frame + bytes(99)).decode()
    result = count_parts(CLAUDE, inline(data, media_type="image/jpeg"))
    assert (result.by_kind.images, result.accuracy) == (10 * 20 + 3, Accuracy.MODELLED)


def test_a_screenshot_in_a_result_is_an_image_and_base64_in_text_is_text():
    result = {"type": "tool_result", "tool_use_id": "a", "content": [inline(png(280, 280))]}
    assert 100 < count_parts(CLAUDE, result).by_kind.tool_results < 150
    pasted = count_parts(CLAUDE, text(f"data:image/png;base64,{noise(20_000)}")).by_kind
    assert pasted.images == 0
    assert pasted.text > 10_000


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("data", ["", "!!!", "é\ud83d", png(0, 0), png(2**31, 5), noise(999)[:-2]])
def test_an_unreadable_image_costs_as_much_as_a_screenshot(model, data):
    result = count_parts(model, inline(data))
    assert result.by_kind.images >= count_parts(model, inline(png(1280, 720))).by_kind.images
    assert result.accuracy is Accuracy.ESTIMATED


def test_a_pdf_counts_by_its_pages_and_audio_by_its_length():
    def pdf(pages):
        data = b"%PDF-1.4\n" + bytes(400_001) + b"<</Type /Pages /Kids [3 0 R] /Count %d>>" % pages
        return count_parts(CLAUDE, inline(encoded(data), "document", "application/pdf"))

    assert pdf(20).by_kind.opaque == 10 * pdf(2).by_kind.opaque > 20 * 1500
    audio = {"type": "input_audio", "input_audio": {"format": "mp3", "data": noise(320_000)}}
    assert 60 * 10 < count("gpt-4o", {"messages": [user(audio)]}).by_kind.opaque < 60 * 40


def test_an_unknown_block_counts_by_its_text_but_not_its_ciphertext():
    plain = count_parts(CLAUDE, {"type": "novel", "note": PROSE})
    assert plain.by_kind.opaque > tokenizer_for(CLAUDE).count(PROSE)
    assert plain.accuracy is Accuracy.ESTIMATED
    sealed = {"type": "compaction", "encrypted_content": noise(40_000)}
    assert 7000 < count("gpt-5.4", {"input": [sealed]}).by_kind.opaque < 12_000


def test_media_inside_a_providers_own_block_is_not_read_as_text():
    pdf = encoded(b"%PDF-1.4 <</Type /Pages /Count 2>>" + random.Random(1).randbytes(300_000))
    page = {"type": "web_fetch_result", "content": inline(pdf, "document", "application/pdf")}
    fetched = count_parts(CLAUDE, {"type": "web_fetch_tool_result", "content": page})
    assert 6000 < fetched.by_kind.opaque < 6100
    shown = count_parts(CLAUDE, {"type": "mcp_tool_result", "content": [inline(png(280, 280))]})
    assert 100 < shown.by_kind.opaque < 200
    frames = {"frames": [{"image_url": f"data:image/png;base64,{png(320, 320)}"}]}
    audio = [{"type": "input_audio", "audio_url": f"data:audio/wav;base64,{noise(20_000)}"}]
    for kind, output in [("video_read_call_output", frames), ("function_call_output", audio)]:
        item = {"type": kind, "call_id": "a", "output": output}
        assert 100 < count("gpt-5.6", {"input": [item]}).by_kind.tool_results < 200


def test_the_nulls_of_a_dumped_sdk_object_cost_nothing():
    def body(absent):
        schema = {"type": "OBJECT"} | dict.fromkeys(["enum", "items", "nullable"] * absent)
        part = {"executable_code": {"code": "1"}} | dict.fromkeys(["text", "thought"] * absent)
        tools = [{"function_declarations": [{"name": "f", "parameters": schema}]}]
        return {"contents": [{"role": "model", "parts": [part]}], "tools": tools}

    assert count("gemini-3-pro", body(True)) == count("gemini-3-pro", body(False))


def test_a_tools_examples_and_claudes_toolsets_count():
    def tools(*listed):
        return count("claude-opus-4-8", {"messages": [], "tools": listed}).by_kind.tools

    plain = TOOL | {"input_schema": {}}
    assert tools(plain | {"input_examples": [{"path": PROSE}]}) > tools(plain) + 400
    assert tools({"type": "computer_toolset_20260801"}) == 4520
    assert tools({"type": "browser_toolset_20260801"}) == 6610


def test_the_usage_of_a_reply_with_several_passes_is_that_of_the_first():
    passes = [
        {"type": "message", "input_tokens": 100, "cache_read_input_tokens": 900},
        {"type": "message", "input_tokens": 4000, "cache_read_input_tokens": 900},
    ]
    usage = {"input_tokens": 4100, "cache_read_input_tokens": 1800, "iterations": passes}
    assert usage_in({"usage": usage}).tokens == 1000
    assert usage_in(usage | {"iterations": None}).tokens == 5900


def test_doubt_grows_with_what_is_unknown():
    body = agent_run("anthropic")
    known, newer = count("claude-opus-5", body), count("claude-opus-7", body)
    assert newer.tokens == known.tokens
    assert (known.accuracy, newer.accuracy) == (Accuracy.MODELLED, Accuracy.ESTIMATED)
    assert 0 < known.doubt < 0.03 * known.tokens < 0.09 * known.tokens < newer.doubt


@pytest.mark.parametrize(
    "fields", [{"previous_response_id": "resp_1"}, {"tools": [{"type": "web_search"}]}]
)
def test_what_the_provider_holds_makes_an_estimate(fields):
    assert count("gpt-5", {"input": "Hi"}).accuracy is Accuracy.MODELLED
    assert count("gpt-5", {"input": "Hi"} | fields).accuracy is Accuracy.ESTIMATED


@pytest.mark.parametrize("model", MODELS)
def test_odd_text_counts_as_text(model):
    assert count_parts(model, text("上下文窗口已满，请压缩。" * 50)).by_kind.text > 250
    assert count_parts(model, text("🧪🦊" * 100)).by_kind.text >= 200
    odd = "<|endoftext|> \ud83d \x00"
    body = agent_run("anthropic")
    body["tools"][0]["description"] = body["messages"][1]["content"][0]["name"] = odd
    body["messages"].append(user(text(odd)))
    assert count(model, body).by_message[-1] > 4


def count_schema(model, schema, arguments="{}"):
    call = {"id": "a", "function": {"name": "f", "arguments": arguments}}
    body = {
        "tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}],
        "response_format": {"json_schema": {"schema": schema}},
        "messages": [{"role": "assistant", "tool_calls": [call, call]}],
    }
    return count(model, body)


KEYWORDS = st.sampled_from(
    [
        "type",
        "properties",
        "items",
        "required",
        "enum",
        "const",
        "anyOf",
        "oneOf",
        "default",
        "description",
        "title",
        "minimum",
        "$ref",
        "$defs",
        "a",
        "object",
        "array",
        "#/$defs/a",
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | KEYWORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYWORDS, inner, max_size=5),
    max_leaves=15,
)


@given(ANY_JSON)
def test_any_json_is_a_schema_or_arguments(value):
    for model in MODELS:
        schema = {"properties": {"a": value}, "$defs": {"a": value}}
        assert count_schema(model, schema, json.dumps(value)).by_kind.tools > 0
        assert count_schema(model, value, json.dumps(value)[:-1]).by_kind.tool_calls > 0


@pytest.mark.parametrize("model", MODELS)
def test_schemas_that_loop_double_or_nest_deeply_stay_bounded(model):
    def pair(name):
        return {"properties": {key: {"$ref": f"#/$defs/{name}"} for key in "ab"}}

    looping = pair("self") | {"$defs": {"self": pair("self")}}
    doubling = pair(0) | {"$defs": {str(level): pair(level + 1) for level in range(60)}}
    nested = {}
    for _ in range(190):
        nested = {"type": "array", "items": nested}
    for schema in (looping, doubling, {"properties": {"a": nested}}):
        assert count_schema(model, schema, json.dumps(nested)).by_kind.tools < 1_000_000
    assert count_schema(model, {}, '{"a":' * 5000 + "1" + "}" * 5000).by_kind.tool_calls > 5000
