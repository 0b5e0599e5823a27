import json
import re
import uuid

import pytest

from ctxd.v1 import message_pb2 as typed
from tests.daemons import Daemon
from tests.histories import DIALECTS, Script, assert_valid, history, text_of
from tests.offload.helpers import log, reason_of, traces, whole


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """Its database stays small, which makes a search for traces quick."""
    running = Daemon(tmp_path_factory.mktemp("home"))
    yield running
    running.discard()


@pytest.fixture(scope="module")
def ctx(daemon):
    with daemon.client() as client:
        yield client


@pytest.fixture
def secret():
    return f"launch{uuid.uuid4().int}"


def message_with(chat, text):
    (id,) = {match.id.partition(".")[0] for match in chat.grep(text).matches}
    return id


def ask(chat, script, tool, **arguments):
    """The model calls a context tool. Gives the reply."""
    reply = chat.call_tool(tool, arguments)
    chat.prepare(script.step(reply, tool=tool, arguments=arguments or {"limit": 50}).body())
    return reply


def assert_gone(daemon, chat, script, secret):
    assert not traces(daemon, secret)
    assert secret not in text_of(chat.prepare(script.body()).body)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("place", ["user", "output", "arguments", "thought"])
def test_a_redacted_message_leaves_no_trace_and_a_valid_history(
    daemon, chat, dialect, place, secret
):
    script = Script(dialect).steps(1, words=50)
    if place == "user":
        script.say("Which key?").user(f"Use {secret} from now on.").steps(1)
    else:
        step = {place: {"command": f"login {secret}"} if place == "arguments" else secret}
        output = step.pop("output", "done")
        script.step(f"{log(40)}error: {output}", **{"thought": "Hm."} | step)
    chat.prepare(script.body())
    assert chat.prepare(script.steps(60).body(), budget=2500).report.hidden_messages
    (id,) = {match.id.partition(".")[0] for match in chat.grep(secret).matches}
    chat.pin(message=id)
    fork = chat.fork(f"{chat.id}-fork")
    assert traces(daemon, secret)

    erased = chat.redact(id)
    assert erased.erased_ids == [id] and erased.conversation_ids == [fork.id, chat.id]
    assert not traces(daemon, secret) and not chat.redact(id).erased_ids
    assert b"Erased on request" in whole(fork, id) and not chat.describe().pins
    for each, budget in ((chat, 2500), (fork, 50_000)):
        fitted = each.prepare(script.body(), budget=budget).body
        assert_valid(fitted, dialect)
        assert secret not in text_of(fitted) and not each.grep(secret).total
    assert "Erased on request" in text_of(fitted)
    assert fork.prepare(fitted, budget=50_000).body == fitted
    assert fork.history().total == len(script.entries)
    assert not traces(daemon, secret)


def test_redaction_follows_branches_saved_output_grants_and_read_backs(daemon, ctx, secret):
    chat, child = ctx.conversation("parent"), ctx.conversation("child")
    saved, other = chat.offload(f"{secret}\n{log(100)}"), chat.offload(log(300))
    script = Script("openai-chat").step(saved.text).step(other.text)
    chat.prepare(script.body([*script.entries[:1], *script.entries[3:], *script.entries[1:3]]))
    script.step(chat.call_tool("context_read", {"id": saved.id}), tool="context_read")
    chat.prepare(script.body())
    chat.pin(secret)
    chat.grant(child, saved.id)
    assert len(chat.redact(3).erased_ids) == 4
    assert not traces(daemon, secret)
    assert reason_of(child.read, saved.id) == "CONTEXT_NOT_FOUND"
    daemon.restart()
    assert secret not in text_of(chat.prepare(script.step("next").body()).body)
    assert not traces(daemon, secret) and whole(chat, other.id) == log(300).encode()
    assert len(chat.redact(other.id).erased_ids) == 3
    assert reason_of(chat.redact, "m1") == "CONTEXT_NOT_FOUND"


def test_redaction_spares_strangers_and_on_request_forks(ctx, chat, secret):
    script, stranger = Script("anthropic", f"Deploy with {secret}."), ctx.conversation(secret[-9:])
    for each in (chat, stranger):
        each.prepare(script.body())
    fork = chat.fork(f"{chat.id}-fork")
    assert chat.redact(0, only_here=True).conversation_ids == [chat.id]
    assert [each.grep(secret).total for each in (chat, fork, stranger)] == [0, 1, 1]
    assert chat.redact(0).conversation_ids == [fork.id]
    assert [each.grep(secret).total for each in (chat, fork, stranger)] == [0, 0, 1]


def test_typed_messages_can_be_redacted(chat, secret):
    call = typed.ToolCall(id="1", name="login", arguments=json.dumps({"key": secret}))
    result = typed.ToolResult(call_id="1", content=[typed.Block(text=secret)])
    prompt = typed.Prompt()
    prompt.messages.add(role=typed.ROLE_USER, blocks=[typed.Block(text="Log in.")])
    prompt.messages.add(role=typed.ROLE_ASSISTANT, blocks=[typed.Block(tool_call=call)])
    prompt.messages.add(role=typed.ROLE_TOOL, blocks=[typed.Block(tool_result=result)])
    chat.prepare(prompt, model="gpt-4o")
    chat.redact(1), chat.redact(-1)
    fitted = chat.prepare(prompt, model="gpt-4o").body
    assert secret not in str(fitted) and len(fitted.messages) == 3
    assert fitted.messages[1].blocks[0].tool_call.name == "login"


@pytest.mark.parametrize("dialect", DIALECTS)
def test_searches_and_pages_of_the_history(daemon, chat, dialect, secret):
    script = Script(dialect).step(f"{'padding ' * 300}{secret} {'filler ' * 300}").step(log(50))
    (hidden,) = re.findall(
        r"context:(h\d+)", text_of(chat.prepare(script.steps(30).body(), budget=1200).body)
    )
    source = message_with(chat, secret)
    assert secret in ask(chat, script, "context_grep", id=hidden, pattern="launch")
    first_reply = chat.history(limit=1000).messages[-1].id
    offset = chat.grep("launch", hidden).matches[0].offset
    assert secret in ask(chat, script, "context_read", id=hidden, offset=offset, limit=300)
    assert secret in ask(chat, script, "context_grep", id=first_reply, pattern="launch")
    innocent = ask(chat, script, "context_grep", id=hidden, pattern="module_7")
    chat.redact(source)
    assert_gone(daemon, chat, script, secret)
    assert innocent in text_of(chat.prepare(script.body()).body)


def test_a_list_that_names_the_call(daemon, chat, secret):
    script = Script("anthropic").step(log(200), arguments={"command": f"login {secret}"}).steps(1)
    chat.prepare(script.body()), chat.offload_message(2)
    assert secret in ask(chat, script, "context_list")
    chat.redact(message_with(chat, secret))
    assert_gone(daemon, chat, script, secret)


def test_a_list_that_describes_the_output(daemon, chat, secret):
    saved = chat.offload(log(200), description=f"login {secret}")
    script = Script("anthropic").step(saved.text)
    assert secret in ask(chat, script, "context_list")
    chat.redact(saved.id)
    assert_gone(daemon, chat, script, secret)


@pytest.mark.parametrize("on_disk", [True, False])
def test_the_text_kept_for_diffs(daemon, ctx, tmp_path, secret, on_disk):
    chat = ctx.conversation(uuid.uuid4().hex, workspace=tmp_path if on_disk else None)
    text = f"key = {secret}\n{log(30)}"
    (tmp_path / "config.py").write_text(text)
    chat.record_file("config.py", content=None if on_disk else text)
    script = Script("openai-chat").step(text, tool="read_file", arguments={"path": "config.py"})
    chat.prepare(script.body())
    chat.fork(f"{chat.id}-fork")
    chat.redact(-1)
    assert not traces(daemon, secret)
    assert chat.file_states() == {"config.py": "evicted"}


@pytest.mark.parametrize("sends_back", ["its own history", "the fitted body"])
def test_a_notice_comes_again_without_its_diff(daemon, ctx, tmp_path, secret, sends_back):
    chat, file = ctx.conversation(uuid.uuid4().hex, workspace=tmp_path), tmp_path / "config.py"
    file.write_text(text := f"name = {secret}\n{log(30)}")
    chat.set_file_notices(), chat.record_file(file)
    script = Script("anthropic").step(text, tool="read_file", arguments={"path": "config.py"})
    chat.prepare(script.body())
    file.write_text(log(30))
    fitted = chat.prepare(script.steps(1).body()).body
    assert f"-name = {secret}" in text_of(fitted)
    if sends_back == "the fitted body":
        script.entries = history(fitted)
    chat.redact(2)
    sent = text_of(chat.prepare(script.steps(1).body()).body)
    assert secret not in sent and sent.count("`config.py` has changed.") == 1
    assert sent.count("Erased on request") == 1
    assert not traces(daemon, secret)


def test_the_edit_history_goes_and_typing_resumes(daemon, ctx, chat, tmp_path, secret):
    line = f"NAME = '{secret}'\n"
    ctx.record_edit("typed.py", before="", workspace=tmp_path)
    ctx.record_edit("typed.py", after=line, workspace=tmp_path)
    ctx.record_edit("opened.py", before=line, workspace=tmp_path)
    ctx.record_excerpt("removed.py", line, "")
    assert secret in ctx.edit_context(workspace=tmp_path).markdown
    assert secret in ctx.edit_context().markdown
    chat.prepare(Script("anthropic", f"Why is {secret} refused?").body())
    chat.redact(0)
    assert not traces(daemon, secret)

    start = {"line": 0, "character": 0}
    typing = [{"range": {"start": start, "end": start}, "text": "#"}]
    assert (
        reason_of(ctx.record_edit, "opened.py", typing, workspace=tmp_path) == "DOCUMENT_NOT_OPEN"
    )
    ctx.record_edit("opened.py", typing, before="NAME = None\n", workspace=tmp_path)
    assert [edit.new_text for edit in ctx.edit_context(workspace=tmp_path).edits] == [
        "#NAME = None"
    ]
    assert not ctx.edit_context().edits and not traces(daemon, secret)


def test_an_export_names_a_message_on_an_abandoned_branch(daemon, chat, tmp_path, secret):
    for words in (secret, "the usual key"):
        chat.prepare(Script("gemini").say("Which key?").user(f"Use {words}.").body())
    assert not chat.grep(secret).total
    lines = (chat.export(tmp_path) / "history/messages.jsonl").read_text().splitlines()
    (id,) = (json.loads(line)["id"] for line in lines if secret in line)
    chat.redact(id)
    assert not traces(daemon, secret)


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("rewound", ["before", "after"])
def test_a_stub_in_a_fitted_body_that_the_host_rewinds(daemon, chat, dialect, rewound, secret):
    script = Script(dialect).steps(1).step(f"{log(400)}error: {secret}").steps(4, words=100)
    fitted = chat.prepare(script.body(), budget=2500).body
    assert secret in text_of(fitted) and log(400) not in text_of(fitted)
    source = message_with(chat, secret)
    script.entries = [entry for entry in history(fitted) if entry.get("role") != "system"][:-2]
    if rewound == "before":
        script.entries[:1] = Script(dialect, "Another task.").entries
        chat.prepare(script.body())
    chat.redact(source)
    fitted = chat.prepare(script.steps(1).body()).body
    assert_valid(fitted, dialect)
    assert secret not in text_of(fitted) and not traces(daemon, secret)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_fitted_body_may_come_back_with_its_stand_in_spelled_otherwise(ctx, chat, dialect):
    twin, script = ctx.conversation(f"{chat.id}-twin"), Script(dialect).step("a secret")
    for each in (chat, twin):
        each.prepare(script.body())
        each.redact(-1)
        each.pin("Never push to main.")
    body = script.body()
    for _ in range(14):
        known = len(script.entries)
        script.steps(1)
        body[script.key] += script.entries[known:]
        sent = json.dumps(body, indent=1).encode()
        body = json.loads(chat.prepare(sent, budget=4000).body)
        assert body == json.loads(chat.prepare(sent, budget=4000).body), "a retry differs"
        assert body == twin.prepare(script.body(), budget=4000).body
    assert [m.id for m in chat.history().messages] == [m.id for m in twin.history().messages]


def test_an_earlier_fitted_body_with_a_stand_in_maps_back_to_the_originals(chat):
    script = Script("anthropic").step(log(2000)).steps(5, words=10).step("a secret")
    chat.prepare(script.body(), budget=6000)
    chat.redact(-1)
    earlier = chat.prepare(script.steps(1, words=10).body(), budget=6000).body
    assert len(history(earlier)) == len(script.entries) and log(2000) not in text_of(earlier)
    originals = [message.id for message in chat.history().messages]
    assert chat.prepare(script.steps(150).body(), budget=6000).report.hidden_messages
    chat.prepare(earlier, budget=6000)
    assert [message.id for message in chat.history().messages] == originals
