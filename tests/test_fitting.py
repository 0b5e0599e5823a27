"""What a cut keeps and what it takes, in every dialect."""

import base64
import json
import struct
import zlib

import pytest

from ctxd import CannotFit, CtxdError
from ctxd.v1 import report_pb2 as pb
from tests.histories import DIALECTS, Script, assert_valid, extends, history, prose, text_of

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)


def check(chat, script, budget, **options):
    """Prepare the script's turn, and check what holds for every fitted request."""
    fitted = chat.prepare(script.body(), budget=budget, **options)
    assert_valid(fitted.body, script.dialect)
    assert fitted.tokens <= budget
    assert script.system in text_of(fitted.body)
    return fitted


def kinds(fitted):
    return {pb.ChangeKind.Name(change.kind)[12:] for change in fitted.report.changes}


def png(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunk + bytes(3000)).decode()


@every_dialect
def test_a_request_that_fits_comes_back_byte_for_byte(ctx, chat, dialect):
    script = Script(dialect).step("ok", thought="Hm.", text="Looking.")
    script.entries[0] = {"zeta": 10**30, **script.entries[0], "alpha": [1.5, None]}
    script.extra = {"z": "\U0001f4e6", "a": "\0"}
    body = json.dumps(script.body(), indent=1).encode()
    assert ctx.fit(body).body == body
    assert chat.prepare(body).body == body
    assert json.dumps(chat.prepare(script.body()).body) == json.dumps(script.body())


@every_dialect
def test_a_cut_keeps_unknown_fields_and_their_order(ctx, dialect):
    script = Script(dialect).steps(30)
    script.entries = [{"zeta": 10**30, **entry, "alpha": "\0"} for entry in script.entries]
    script.extra = {"z": 1, "a": 2}
    fitted = json.loads(ctx.fit(json.dumps(script.body()).encode(), budget=6000).body)
    assert list(fitted) == list(script.body())
    stubbed = [entry for entry in history(fitted) if "Output removed" in text_of(entry)]
    assert stubbed
    for entry in stubbed:
        assert (next(iter(entry)), entry["zeta"], entry["alpha"]) == ("zeta", 10**30, "\0")


@every_dialect
def test_one_task_and_hundreds_of_parallel_steps(chat, dialect):
    script = Script(dialect)
    for step in range(200):
        script.step(prose(60, step), prose(60, -step), f"done {step}")
    fitted = check(chat, script, 4000)
    assert "Fix the failing build." in text_of(fitted.body)
    assert history(fitted.body)[-1] == script.entries[-1]
    assert "HIDDEN" in kinds(fitted)
    assert fitted.report.tokens_before > 30_000


@every_dialect
def test_cuts_are_rare_and_deep_and_requests_extend_between_them(chat, dialect):
    script, earlier, cuts = Script(dialect), None, []
    for turn in range(80):
        fitted = check(chat, script.steps(1), 8000)
        if fitted.report.changes:
            cuts.append(turn)
            assert fitted.tokens < 0.6 * 8000
        elif earlier:
            assert extends(fitted.body, earlier.body)
            assert abs(fitted.report.cached_prefix_tokens - earlier.tokens) <= 3
        earlier = fitted
    assert 2 <= len(cuts) <= 7


@every_dialect
def test_an_oversized_output_goes_first_and_alone(chat, dialect):
    script = Script(dialect).step("first line\n" + prose(6000) + "\nlast line").steps(8, words=100)
    fitted = check(chat, script, 6000)
    assert kinds(fitted) == {"OFFLOADED"}
    assert "first line" in text_of(fitted.body) and "last line" in text_of(fitted.body)
    assert f"(context:{fitted.report.changes[0].reference})" in text_of(fitted.body)


@every_dialect
def test_the_newest_step_is_shortened_if_it_must_be(chat, dialect):
    arguments = {"path": "big.txt", "content": prose(9000), "rows": list(range(5000))}
    script = Script(dialect).steps(2)
    script.step(prose(9000), tool="save", arguments=arguments, text=prose(9000))
    fitted = check(chat, script, 3000)
    assert "SHORTENED" in kinds(fitted)
    assert text_of(fitted.body).count("(context:m") >= 3
    last = [e for e in history(fitted.body) if "big.txt" in text_of(e)][-1]
    if dialect.startswith("openai"):
        call = last["tool_calls"][0]["function"] if dialect == "openai-chat" else last
        assert json.loads(call["arguments"])["path"] == "big.txt"


def test_a_pasted_log_is_shortened_once_the_user_has_moved_on(chat):
    script = Script("openai-chat").say("Send the log.").user(prose(9000)).user("Never mind.")
    assert kinds(check(chat, script, 2000)) == {"SHORTENED"}


def test_a_system_prompt_that_cannot_fit_is_named(ctx):
    with pytest.raises(CannotFit, match="system prompt and tools"):
        ctx.fit(Script("anthropic", system=prose(3000)).steps(3).body(), budget=1000)


def test_a_small_model_gets_a_usable_budget(ctx):
    fitted = ctx.fit(Script("openai-chat", model="gpt-4").steps(60).body())
    assert 4000 < fitted.tokens <= fitted.report.budget.tokens < 8192


@every_dialect
def test_what_the_user_said_outlives_many_cuts(chat, dialect):
    script, said = Script(dialect), []
    for turn in range(12):
        said.append(f"Rule {turn}: use ``` fences, and never touch module_{turn}.")
        fitted = check(chat, script.steps(8).say("Done.").user(said[-1]), 3000)
    assert fitted.report.hidden_messages > 100
    assert all(words in text_of(fitted.body) for words in said)


def test_what_hosts_and_tools_put_in_the_user_role_is_not_protected(chat):
    script = Script("anthropic").steps(1)
    refusal = "The user doesn't want to proceed. The user provided the following reason for the"
    script.step(f"{refusal} rejection: use pnpm")
    script.say("Ok.").user(f"<task-notification>{prose(200)} NOISE</task-notification>")
    script.say("Ok.").user("MARKED as the host's")
    script.entries[-1]["ctxd"] = {"origin": "injected"}
    assert "ctxd" not in history(chat.prepare(script.body()).body)[-1]
    text = text_of(check(chat, script.steps(80), 2500).body)
    assert "use pnpm" in text
    assert "NOISE" not in text and "MARKED" not in text


def test_command_output_in_user_messages_is_stubbed_and_recorded(chat):
    script = Script("openai-chat")
    for step in range(60):
        script.say(f"Next.\n```bash\npytest tests/test_{step}.py\n```")
        script.user(
            f"<returncode>{int(step == 3)}</returncode>\n{prose(300, step)}\nKeyError: {step}"
        )
    text = text_of(check(chat, script, 4000).body)
    assert "`pytest tests/test_3.py` failed with `KeyError: 3`" in text
    assert "What the user said" not in text


@every_dialect
def test_the_record_says_what_hidden_steps_did(chat, dialect):
    script = Script(dialect)
    script.step("def parse_header(): ...", tool="Read", arguments={"file_path": "src/a.py"})
    script.step("Exit code: 1\nTypeError: bad", arguments={"command": "make check"})
    script.step("ok", tool="Edit", arguments={"file_path": "src/b.py", "old_string": "x"})
    script.step("fine", arguments={"command": "make check"})
    todos = [{"content": "Ship it", "status": "pending"}]
    script.step("ok", tool="TodoWrite", arguments={"todos": todos})
    for step in range(150):
        script.step(prose(300, step), tool="think", arguments={"n": step})
    (record,) = [
        e for e in history(check(chat, script, 8000).body) if "Earlier history" in text_of(e)
    ]
    for fact in ("changed\n- src/b.py", "read\n- src/a.py", "[pending] Ship it", "parse_header"):
        assert fact in text_of(record)
    assert "`TypeError: bad`; it passed later after changes to src/b.py" in text_of(record)


@every_dialect
@pytest.mark.parametrize(
    ("later", "superseded"),
    [
        (("Read", {"path": "a.py"}, 900), True),
        (("Read", {"path": "./a.py", "offset": 1, "limit": 90}, 900), True),
        (("Write", {"path": "a.py", "content": "x"}, 10), True),
        (("bash", {"command": "cat a.py"}, 900), True),
        (("Read", {"path": "a.py", "offset": 30, "limit": 90}, 900), False),
        (("Read", {"path": "a.py"}, 10), False),
        (("Edit", {"path": "a.py", "old": "x"}, 10), False),
        (("Read", {"path": "b.py"}, 900), False),
    ],
)
def test_only_a_covering_read_or_a_whole_write_supersedes(chat, dialect, later, superseded):
    tool, arguments, words = later
    script = Script(dialect)
    script.step(prose(400), tool="Read", arguments={"path": "a.py", "offset": 10, "limit": 40})
    script.step(prose(words), tool=tool, arguments=arguments).steps(15, words=900)
    fitted = check(chat, script, 14_000)
    assert "HIDDEN" not in kinds(fitted)
    assert (fitted.report.changes[0].kind == pb.CHANGE_KIND_SUPERSEDED) == superseded


def test_hosts_exempt_tools_and_declare_their_own(chat):
    script = Script("openai-chat").step("PLAN " + prose(200), tool="memory")
    for _ in range(2):
        script.step(prose(200), tool="peek", arguments={"where": "a.py"})
    fitted = check(
        chat, script.steps(15, words=900), 14_000, exempt_tools=["memory"], read_tools=["peek"]
    )
    assert history(fitted.body)[3] == script.entries[2]
    assert fitted.report.changes[0].kind == pb.CHANGE_KIND_SUPERSEDED


def test_stubs_name_the_context_tools_only_if_they_are_offered(ctx, chat):
    script = Script("anthropic").steps(30)
    assert "context_read" not in text_of(check(chat, script, 6000).body)
    script.extra = {"tools": [{"name": "mcp__ctxd__context_read", "input_schema": {}}]}
    fitted = check(ctx.conversation(chat.id + "2"), script, 6000)
    assert "mcp__ctxd__context_read" in text_of(history(fitted.body))
    assert "context" not in text_of(history(ctx.fit(script.body(), budget=6000).body))


def test_old_images_are_stubbed_but_not_the_users_newest(chat):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png"}}
    image["source"]["data"] = png(1000, 1000)
    script = Script("anthropic", model="claude-sonnet-4-5").step([image]).step([image]).say("Ok.")
    script.entries.append({"role": "user", "content": [image, {"type": "text", "text": "This."}]})
    fitted = check(chat, script.steps(100), 5000)
    assert text_of(fitted.body).count(image["source"]["data"]) == 1
    assert script.entries[6] in history(fitted.body)


def test_claudes_cap_on_images_holds_though_the_tokens_fit(chat):
    source = {"type": "base64", "media_type": "image/png", "data": png(50, 50)}
    image, script = (
        {"type": "image", "source": source},
        Script("anthropic", model="claude-haiku-4-5"),
    )
    shown = []
    for _ in range(14):
        fitted = check(chat, script.step(*[[image]] * 10), 150_000)
        shown.append(text_of(fitted.body).count(source["data"]))
    assert shown[8:] == [90, 100, 50, 60, 70, 80] and history(fitted.body)[-1] == script.entries[-1]
    script.say("Ok.").entries.append({"role": "user", "content": [image] * 101})
    with pytest.raises(CannotFit, match="101 images"):
        chat.prepare(script.body())


@pytest.mark.parametrize("dialect", ["anthropic", "openai-responses"])
def test_what_loaded_a_tool_stays(chat, dialect):
    script = Script(dialect).steps(1)
    if dialect == "anthropic":
        script.step([{"type": "tool_reference", "tool_name": "deploy"}], tool="ToolSearch")
    else:
        call = {"type": "tool_search_call", "call_id": "s", "arguments": {"query": "deploy"}}
        tools = [{"type": "function", "name": "deploy", "parameters": {}}]
        script.entries += [call, {"type": "tool_search_output", "call_id": "s", "tools": tools}]
    loader = script.entries[-2:]
    for _ in range(4):
        check(chat, script.steps(60), 4000)
    fitted = check(chat, script.step("ok", tool="deploy"), 4000)
    assert fitted.report.hidden_messages > 400
    assert all(entry in history(fitted.body) for entry in loader)


@every_dialect
def test_signed_and_unknown_content_is_whole_or_gone(chat, dialect):
    script = Script(dialect)
    for step in range(40):
        script.step(prose(300, step), thought=prose(40, step), arguments={"text": prose(200, step)})
    fitted = check(chat, script, 9000)
    originals = json.dumps(script.entries)
    signed = [
        part
        for entry in history(fitted.body)
        for part in (entry, *(entry.get("parts") or []), *(entry.get("content") or []))
        if isinstance(part, dict) and "c2ln" in part.values()
    ]
    assert signed or dialect == "openai-chat"
    assert all(json.dumps(part) in originals for part in signed)


def test_responses_items_lose_their_ids_with_their_reasoning(chat):
    script = Script("openai-responses", model="gpt-5")
    for step in range(20):
        script.step(prose(300, step), thought="Hm.")
    fitted = check(chat, script.say("Done.").user("Go on.").steps(6), 8000)
    calls = [e for e in history(fitted.body) if e.get("type") == "function_call"]
    assert len(calls) > 6 and not any("id" in call for call in calls)
    assert not any(e.get("type") == "reasoning" for e in history(fitted.body))


def test_bound_thinking_goes_once_and_later_thinking_stays(chat):
    script, earlier, cut_at = Script("anthropic", model="claude-opus-5-5"), None, None
    for turn in range(40):
        fitted = check(chat, script.step(prose(300, turn), thought=f"thought {turn}."), 9000)
        cut_at = turn if fitted.report.changes else cut_at
        shown = [n for n in range(turn + 1) if f"thought {n}." in text_of(fitted.body)]
        assert shown == list(range(0 if cut_at is None else cut_at + 1, turn + 1))
        assert fitted.report.changes or not earlier or extends(fitted.body, earlier.body)
        earlier = fitted
    assert cut_at


def test_manual_thinking_still_opens_the_turn(chat):
    script = Script("anthropic", model="claude-sonnet-4-5").step("ok", thought="The plan.")
    script.extra = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    fitted = check(chat, script.steps(120), 4000)
    first = next(entry for entry in history(fitted.body) if entry["role"] == "assistant")
    assert fitted.report.hidden_messages and first == script.entries[1]


def test_a_providers_own_item_keeps_the_reasoning_that_it_needs(chat):
    script = Script("openai-responses", model="gpt-5")
    for step in range(30):
        reasoning = {"type": "reasoning", "id": f"rs_{step}", "summary": []}
        script.entries += [reasoning, {"type": "web_search_call", "id": f"ws_{step}"}]
        script.say(prose(300, step)).user("More.")
    ids = [entry["id"] for entry in history(check(chat, script, 8000).body) if "id" in entry]
    assert len(ids) > 10 and ids[1::2] == [id.replace("rs", "ws") for id in ids[::2]]


@pytest.mark.parametrize(
    "items",
    [
        [
            {"type": "mcp_call", "id": "m", "output": prose(9000)},
            {"role": "user", "content": "So?"},
        ],
        [
            {"type": "shell_call", "call_id": "1", "action": {"commands": ["ls"]}},
            {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": prose(9000)}]},
        ],
    ],
)
def test_structured_output_is_shortened_in_place(chat, items):
    script = Script("openai-responses")
    script.entries += items
    fitted = check(chat, script, 3000)
    assert [list(entry) for entry in history(fitted.body)[1:]] == [list(item) for item in items]


def test_a_plain_chat_beside_a_huge_system_prompt_is_not_cut_every_turn(chat):
    script, cuts = Script("openai-chat", system=prose(6500)), []
    for turn in range(80):
        script.say(prose(100, turn)).user(prose(100, -turn))
        cuts.append(bool(check(chat, script, 12_000).report.changes))
    assert 0 < sum(cuts[-20:]) <= 5


def test_the_users_own_tags_are_the_users_words(chat):
    script = Script("openai-chat").say("?").user("<bug_report>Never touch auth.</bug_report>")
    fitted = check(chat, script.say("?").user("Go.").steps(90), 3000)
    assert "Never touch auth." in text_of(fitted.body)


def test_a_later_system_message_outlives_its_step(chat):
    script = Script("openai-chat").steps(2)
    script.entries.append({"role": "developer", "content": "Network access is off."})
    assert script.entries[5] in history(check(chat, script.steps(120), 4000).body)


@every_dialect
def test_dropping_a_fraction_and_keeping_the_last(ctx, dialect):
    script = Script(dialect).steps(10, words=20)
    halved = ctx.fit(script.body(), drop_fraction=0.5)
    assert halved.report.hidden_messages == 10
    assert history(halved.body)[-10:] == script.entries[-10:]
    last = ctx.fit(script.body(), keep_last=3)
    assert last.report.hidden_messages == 16
    assert ctx.fit(script.body(), drop_fraction=1).report.hidden_messages == 18
    assert ctx.fit(script.body(), keep_last=99).body == script.body()
    for fitted in (halved, last):
        assert_valid(fitted.body, dialect)


@every_dialect
def test_a_stateless_fit_uses_the_budget_and_counts_as_reported(ctx, dialect):
    fitted = ctx.fit(Script(dialect).steps(300).body(), budget=10_000)
    assert 8000 < fitted.tokens <= 10_000
    assert ctx.count(fitted.body).tokens == fitted.tokens


@pytest.mark.parametrize(
    ("body", "reason", "words"),
    [
        (b"{", "MALFORMED_JSON", "line 1"),
        (b"[]", "MALFORMED_REQUEST", "object"),
        (b'{"model": "x"}', "MALFORMED_REQUEST", "no history"),
        (b'{"messages": []}', "EMPTY_HISTORY", "no message"),
        (b'{"messages": 3}', "MALFORMED_REQUEST", "list"),
        (
            b'{"messages": [{"role": "user", "content": "a"}, 3]}',
            "MALFORMED_REQUEST",
            "messages[1]",
        ),
        (b'{"messages": [{"role": "robot"}]}', "MALFORMED_REQUEST", '"role"'),
        (b'{"messages": [{"role": "user", "content": "\xff"}]}', "MALFORMED_JSON", "messages[0]"),
        (b'{"messages": [], "tools": 3}', "MALFORMED_REQUEST", '"tools"'),
        (b'{"messages": [' + b"[" * 100_000, "TOO_DEEP", "nested"),
        (b'{"messages": [{"a":' + b"[" * 300 + b"]" * 300 + b"}]}", "TOO_DEEP", "nested"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_are_named(ctx, chat, body, reason, words):
    for call in (ctx.fit, chat.prepare):
        with pytest.raises(CtxdError) as error:
            call(body)
        assert error.value.reason == reason and words in error.value.message


def test_a_request_over_the_size_limit_is_refused(ctx):
    with pytest.raises(CtxdError, match="64 MiB"):
        ctx.fit(bytes(65 * 2**20))
