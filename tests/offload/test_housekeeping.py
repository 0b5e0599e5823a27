import json
import uuid

import pytest

from ctxd.v1 import message_pb2 as typed
from tests.daemons import POSTGRES, wait_until
from tests.histories import DIALECTS, Script, assert_valid, history, text_of
from tests.offload.helpers import disk_size, log, noise, reason_of, references, traces, whole


@pytest.fixture
def secret():
    return f"sk_live_{uuid.uuid4().hex}"


def ids_of(ctx):
    return [each.id for each in ctx.conversations().conversations]


def test_gc_and_the_quota_take_the_least_recently_used_first(new_daemon):
    daemon = new_daemon()
    with daemon.client() as ctx:
        for seed, id in enumerate("abc"):
            ctx.conversation(id).offload(noise(2**20, seed))
        ctx.conversation("b").fork("d")
        ctx.conversation("a").offload(log(100))
        assert not ctx.gc().deleted and not ctx.gc(unused_seconds=3600).deleted
        planned = ctx.gc(max_bytes=int(2.5 * 2**20), dry_run=True)
        # The fork holds on to what "b" saved.
        assert [(each.id, each.freed_bytes >> 20) for each in planned.deleted] == [
            ("b", 0),
            ("c", 1),
        ]
        assert ids_of(ctx) == list("abcd")
        before = disk_size(daemon)
        assert "Deleted 2" in daemon.run("gc", "--max-size", "2.5MB").stdout
        assert ids_of(ctx) == list("ad")
        assert POSTGRES or disk_size(daemon) < before - 2**20
        assert "unit" in daemon.run("gc", "--older-than", "30", check=False).stderr

        daemon.run("settings", "set", "offload.quota_megabytes", "1.5")
        ctx.conversation("e").prepare(Script("gemini").body())
        wait_until(lambda: ids_of(ctx) == list("ae"))
        saved = ctx.conversation("f").offload(noise(2**21))
        wait_until(lambda: ids_of(ctx) == ["f"])
        assert whole(ctx.conversation("f"), saved.id) == noise(2**21)
        assert [each.id for each in ctx.gc(unused_seconds=0).deleted] == ["f"]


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
    chat.prepare(script.steps(12).body(), budget=2500)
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


def test_redaction_follows_branches_saved_output_grants_and_read_backs(new_daemon, secret):
    daemon = new_daemon()
    with daemon.client() as ctx:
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
def test_an_import_goes_on_where_the_export_left_off(ctx, tmp_path, dialect, secret):
    chat = ctx.conversation(f"../{uuid.uuid4().hex}")
    saved = chat.offload(noise(200_000))
    script = Script(dialect).step(saved.text).step(f"half \ud83d \0 {'é' * 500}").step(secret)
    chat.prepare(json.dumps(script.body([*script.entries, *script.entries[:1]]), indent=1).encode())
    other_branch = chat.history().messages[-1].id
    chat.redact(-2)
    chat.pin("Never push.")
    fitted = chat.prepare(script.steps(20).body(), budget=3000).body
    contents = {id: whole(chat, id) for id in [*references(fitted), saved.id, other_branch]}

    folder = chat.export(tmp_path)
    assert list(tmp_path.iterdir()) == [folder]
    assert (folder / "artifacts" / f"{saved.id}.txt").read_bytes() == noise(200_000)
    assert b"make target5" in (folder / "history/transcript.md").read_bytes()
    assert not any(secret.encode() in path.read_bytes() for path in folder.rglob("*.*"))
    assert reason_of(chat.export, tmp_path) == "EXPORT_EXISTS"
    assert reason_of(ctx.import_conversation, folder) == "CONVERSATION_EXISTS"
    chat.delete()
    for path in (folder / "manifest.json", folder / "history/messages.jsonl"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")

    assert ctx.import_conversation(folder).messages == len(script.entries)
    assert {id: whole(chat, id) for id in contents} == contents
    assert history(chat.prepare(script.body(), budget=3000).body) == history(fitted)
    assert secret not in text_of(chat.prepare(script.body(), budget=50_000).body)


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [
        ("artifacts/*", b"\n", b"\r\n"),
        ("history/messages.jsonl", b"failing", b"passing"),
        ("history/state.json", b'"hidden":0', b'"hidden":7'),
        ("manifest.json", b"ctxd/1", b"ctxd/2"),
    ],
)
def test_a_damaged_export_is_refused_by_name(ctx, chat, tmp_path, pattern, old, new):
    chat.prepare(Script("gemini").step(chat.offload(log(100)).text).body())
    folder, copy = chat.export(tmp_path), ctx.conversation(f"{chat.id}-copy")
    (path,) = folder.glob(pattern)
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(Exception, match=path.name):
        ctx.import_conversation(folder, copy.id)
    assert reason_of(copy.describe) == "CONVERSATION_NOT_FOUND"
