import base64
import json
import random
import re
import uuid

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.histories import DIALECTS, Script, assert_valid, text_of
from tests.offload.helpers import log, noise, reason_of, references, whole

_TEXT = st.text("ab é語😀\n\r", min_size=1, max_size=40)


@settings(max_examples=15)
@given(text=_TEXT, limit=st.integers(1, 12), lines=st.integers(1, 5))
def test_pages_are_whole_characters_that_join_to_the_original(ctx, text, limit, lines):
    chat = ctx.conversation("pages")
    id, offset, pages = chat.offload(text, threshold=0).id, 0, []
    while offset < len(text.encode()):
        page = chat.read(id, offset, limit)
        pages.append(page.data.decode())
        assert len(page.data) <= limit or len(pages[-1]) == 1
        offset = page.next_offset
    assert "".join(pages) == text
    assert chat.tail(id, lines).data.decode() == "".join(re.findall(".*\n|.+", text)[-lines:])


def test_long_lines_are_capped_in_bytes_and_replies_are_not_offloaded(chat):
    id = chat.offload(("é" * 20_000 + "\n") * 5).id
    end = chat.tail(id)
    assert end.clipped and len(end.data) <= 65_536 and end.data.decode()
    for tool, arguments in [
        ("context_read", {"limit": 10**9, "offset": 1}),
        ("context_tail", {"lines": 10**9}),
        ("context_grep", {"pattern": "é", "context_lines": 10**9}),
    ]:
        reply = chat.call_tool(tool, {"id": id} | arguments)
        assert 1024 < len(reply.encode()) < 66_000 and "\ufffd" not in reply and "\\x" not in reply
        assert chat.offload(reply).text == chat.offload(reply, tool=tool).text == reply


@pytest.mark.parametrize("pattern", ["needle", "^a", "b$", "^$", "a[^x]*c", r"b\s+a", "", "x|c c"])
def test_grep_agrees_with_a_search_of_each_line(chat, pattern):
    rng, pattern = random.Random(1), pattern or "z*"
    words = ["a", "b", "c", "é"] * 30 + ["NEEDLE"]
    lines = [" ".join(rng.choices(words, k=rng.randrange(8))) for _ in range(40_000)]
    lines[20_000] = "b " * 200_000 + "needle" + " c" * 100_000
    data = "\r\n".join(lines).encode() + b"\r\n"
    wanted = [n for n, line in enumerate(lines, 1) if re.search(pattern, line, re.IGNORECASE)]
    found = chat.grep(pattern, chat.offload(data).id, max_results=200, context_lines=1)
    assert found.total == len(wanted)
    assert [match.line for match in found.matches] == wanted[:200]
    for match in found.matches:
        assert data[match.offset :].startswith(match.text.strip("…").encode())
        if match.line not in (19_999, 20_000, 20_001, 20_002):
            around = [*match.before, match.text, *match.after]
            assert around == lines[max(0, match.line - 2) : match.line + 1]


@pytest.mark.parametrize(
    ("pattern", "lines"),
    [
        *((pattern, 30_000) for pattern in (r"\Aline", r"py\z", r"(?-m)^line.*py$", r"\Qline")),
        (r"[[:^alpha:]$]\p{^Greek}[^^]+?e", 30_000),
        (r"\w{4} \pN+: \pL{8}", 30_000),
        (r"(?U)e \d*[1-9]:", 27_000),
        (r"[[:^alpha:]$]x|\^|[$]|\Q^$\E", 0),
    ],
)
def test_every_anchor_is_a_lines_edge_and_every_line_is_counted(chat, pattern, lines):
    data = log(30_000).encode().replace(b"line 777: compiled", b"line 777: compiled \xff")
    # That byte is no character, so `.` does not cross it.
    assert chat.grep(pattern, chat.offload(data).id).total == lines - (".*" in pattern)


def test_grep_of_a_long_history_passes_over_no_message(chat):
    script = Script("anthropic")
    for number in range(70):
        script.step(f"first\nmark{number}\nlast")
    chat.prepare(script.body())
    assert all(chat.grep(rf"\Amark{number}$").total == 1 for number in range(0, 70, 5))
    assert chat.grep("^mark").total == 70


def test_grep_finds_what_is_deep_in_one_huge_line(chat):
    data = b"x" * (16 * 2**20 - 3) + b"needle" + b"y" * 2**20 + b"needle\nneedle"
    id = chat.offload(data).id
    found = chat.grep("needle", id)
    assert found.total == 2 and [match.line for match in found.matches] == [1, 2]
    assert "xneedley" in found.matches[0].text and len(found.matches[0].text) < 510
    assert chat.grep("^y|x$|^x+n$", id).total == 0


def test_grep_takes_linear_time_and_says_why_a_pattern_is_wrong(chat):
    id = chat.offload("a" * 100_000 + "!\nAb\n").id
    assert chat.grep("(a+)+$", id).total == 0
    assert chat.grep("ab", id).total - chat.grep("ab", id, case_sensitive=True).total == 1
    for pattern in ("(?<=a)b", "(", "", "a" * 1001):
        assert reason_of(chat.grep, pattern, id) == "INVALID_PATTERN"


def test_grep_covers_the_current_branch_and_ids_resolve_on_any(chat):
    left, loose = chat.offload("needle left\n" * 200), chat.offload("needle loose\n" * 200)
    script = Script("openai-chat").step("needle hidden\n" + log(50)).steps(30)
    kept = list(script.entries)
    chat.prepare(script.step(left.text).body(), budget=2000)
    old = chat.history().messages[-1].id
    fitted = chat.prepare(script.body(kept), budget=2000)
    assert "needle hidden" not in text_of(fitted.body)
    found = chat.grep("needle", max_results=2)
    assert found.total == 201 and found.matches[1].id == loose.id
    assert chat.read(found.matches[0].id).data.startswith(b"needle hidden")
    assert whole(chat, f"{old}.0") == left.text.encode()
    assert old.encode() in whole(chat, f"h{old[1:]}")
    hidden = chat.list_context("history").items[0]
    assert hidden.id in references(fitted.body) and hidden.size == len(whole(chat, hidden.id))
    assert "needle hidden" in chat.call_tool("context_grep", {"id": hidden.id, "pattern": "needle"})


def test_images_and_attachments_come_back_as_bytes(chat):
    data = noise(3000)
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(data).decode()}
    image = {"type": "image", "source": source}
    script = Script("anthropic").step([{"type": "text", "text": "a screenshot"}, image])
    chat.prepare(script.user([image]).body())
    *_, result, last = (message.id for message in chat.history().messages)
    page = chat.read(f"{result}.0")
    assert page.data == b"a screenshot"
    assert page.attachment_ids[0] in chat.call_tool("context_read", {"id": f"{result}.0"})
    for id in (*page.attachment_ids, f"{last}.0"):
        assert whole(chat, id, 1000) == data and chat.read(id).media_type == "image/png"
        reply = chat.tool_result("context_read", {"id": id})
        assert "is an image (image/png, 2.9KB)" in reply.text and reply.image.data == data


@pytest.mark.parametrize(
    ("name", "arguments", "advice"),
    [
        ("context_cat", {}, "context_read"),
        ("context_read", "{'id': ", "Not valid JSON"),
        ("context_read", "[1]", "JSON object"),
        ("context_read", None, '"id" is required'),
        ("context_read", {"id": "ID", "page": 2}, "context_read(id, offset?, limit?)"),
        ("context_read", {"id": "ID", "offset": -1}, "0 or more"),
        ("context_read", {"id": "ID", "offset": 10**30}, "lower offset"),
        ("context_read", {"id": "../../etc/passwd"}, "context_list"),
        ("context_read", {"id": "m12.\ud800"}, "context_list"),
        ("context_tail", {"id": "a1", "lines": 3}, "context_list"),
        ("context_tail", {"id": "ID", "lines": "many"}, "whole number"),
        ("context_grep", {"pattern": "f("}, "Escape"),
        ("context_list", {"kind": "file"}, "artifact or history or catalog"),
    ],
)
def test_a_wrong_call_gets_advice(chat, name, arguments, advice):
    id = chat.offload(log(100)).id
    raw = arguments if isinstance(arguments, str) else json.dumps(arguments)
    reply = chat.tool_result(name, raw.replace("ID", id))
    assert reply.is_error and advice in reply.text


def test_calls_as_models_really_write_them(chat):
    assert "nothing saved" in chat.call_tool("context_list", "")
    saved = chat.offload(log(100))
    assert saved.id in chat.call_tool("mcp__ctxd__context_list", {"kind": None})
    link = saved.text.splitlines()[-1]
    assert chat.call_tool("context_tail", {"id": link, "lines": "2"}).startswith(log(2, 98))
    arguments = {"id": saved.id, "pattern": "LINE 1\\d", "maxResults": 2.0, "contextLines": 1}
    reply = chat.call_tool("context_grep", arguments)
    assert re.findall(r"(?m)^\d+[-@]", reply) == ["10-", "11@", "12@", "13-"]
    assert "2 of 10 matching lines" in reply
    assert chat.is_context_tool("ctxd.context_grep") and not chat.is_context_tool("mycontext_grep")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_definitions_are_read_as_tools_and_stubs_then_name_them(ctx, chat, dialect):
    script = Script(dialect).steps(12)
    script.extra = {"tools": ctx.context_tools(dialect)}
    assert (
        ctx.count(script.body()).tokens > ctx.count(Script(dialect).steps(12).body()).tokens + 200
    )
    assert "context_read" in text_of(chat.prepare(script.body(), budget=3000).body[script.key])
    names = [tool.name for tool in ctx.context_tools("typed")]
    assert len(names) == 5 and all(name in ctx.context_guidance() for name in names)


def _read_as_the_model(chat, id):
    text, offset = "", 0
    while True:
        reply = chat.call_tool("context_read", {"id": id, "offset": offset, "limit": 30_000})
        page, _, footer = reply.rpartition("\n")
        text += page
        if not (more := re.search(r"Continue with offset (\d+)", footer)):
            assert footer.endswith("End.]")
            return text
        offset = int(more[1])


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**32), budget=st.integers(1500, 5000))
def test_every_byte_that_left_the_window_can_be_read_back(ctx, dialect, seed, budget):
    rng, chat, written = random.Random(seed), ctx.conversation(uuid.uuid4().hex), []

    def text(most, words=("語", "😀", "\r\n", "\n", "```", "\0", "\\", '"', "error", "src/a.py")):
        chosen = rng.choices(words, k=int(most ** rng.random()))
        written.append(f"{len(written)}: {' '.join(chosen)}.")
        return written[-1]

    script, thoughts = Script(dialect, text(20)), []
    for turn in range(16):
        outputs = [text(4000) for _ in range(rng.randint(1, 2))]
        arguments = {"content": text(800, ("plain", "words", "here"))}
        thoughts.append(text(200))
        script.step(*outputs, arguments=arguments, text=text(500), thought=thoughts[-1])
        if rng.random() < 0.2:
            script.say(text(100)).user(text(30))
        fitted = chat.prepare(script.body(), budget=budget).body
        assert_valid(fitted, dialect)
        if turn % 4 == 3:
            linked = [_read_as_the_model(chat, id) for id in references(fitted)]
            reachable = "\n".join([text_of(fitted), *linked])
            for missing in (each for each in written if each not in reachable):
                # Reasoning leaves no stub, since providers refuse one. A search finds it.
                assert missing in thoughts
                (match,) = chat.grep(f"^{missing.partition(' ')[0]} ").matches
                assert _read_as_the_model(chat, match.id) == missing
    assert references(fitted)


@pytest.mark.parametrize("output", [("x" * 63 + "\n") * 2100, "x" * 140_000 + "\nx\n"], ids="ab")
def test_context_lines_for_a_match_in_the_first_line(chat, output):
    found = chat.grep("x", chat.offload(output).id, context_lines=1)
    assert found.total == output.count("\n") and not found.matches[0].before
