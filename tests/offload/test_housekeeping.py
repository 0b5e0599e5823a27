import json
import os
import uuid

import pytest

from tests.daemons import POSTGRES, wait_until
from tests.histories import DIALECTS, Script, history, text_of
from tests.offload.helpers import disk_size, log, noise, reason_of, references, whole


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
        ("manifest.json", b"ctxd/2", b"ctxd/9"),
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


def test_a_history_over_the_limit_is_refused_before_it_is_sent(ctx, chat, tmp_path):
    chat.prepare(Script("gemini").body())
    folder = chat.export(tmp_path)
    # The file is sparse.
    os.truncate(folder / "history/messages.jsonl", 2**30)
    assert reason_of(ctx.import_conversation, folder, "huge") == "REQUEST_TOO_LARGE"


def test_the_daemon_keeps_to_that_limit_whatever_its_client_does(new_daemon, chat, tmp_path):
    chat.prepare(Script("gemini").step(log(1000)).body())
    folder = chat.export(tmp_path)
    lowered = "import ctxd.offload.names as names; names.MAX_HISTORY_BYTES = 20_000"
    (tmp_path / "sitecustomize.py").write_text(lowered)
    with new_daemon(env={"PYTHONPATH": str(tmp_path)}).client() as ctx:
        assert reason_of(ctx.import_conversation, folder) == "REQUEST_TOO_LARGE"
        assert not ids_of(ctx)
