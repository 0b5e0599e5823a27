import asyncio
import io
import os
import resource
import sys

import pytest

from ctxd import AsyncClient
from ctxd.client.calls import call
from ctxd.v1 import offload_pb2 as pb
from tests.daemons import sqlite_only, wait_until
from tests.histories import DIALECTS, Script, assert_valid, extends, history, text_of
from tests.offload.helpers import disk_size, log, noise, reason_of, references, whole


@pytest.mark.parametrize(
    ("tool", "threshold"),
    [("", 1024), ("read_file", 1024), ("run_terminal_cmd", 2048), ("bash", 5120), ("Bash", 5120)],
)
def test_output_is_saved_only_above_its_tools_threshold(chat, tool, threshold):
    kept = chat.offload("x" * threshold, tool=tool)
    assert (kept.text, kept.id) == ("x" * threshold, "")
    assert chat.offload("x" * (threshold + 1), tool=tool).id


def test_the_model_gets_both_ends_and_a_reference(chat):
    output = log(3000) + "FATAL: out of disk\n"
    saved = chat.offload(output, tool="bash")
    shown, _, line = saved.text.rpartition("\n")
    assert line == f"[Full bash output saved to context file](context:{saved.id}) (100.4KB)"
    assert shown.startswith("line 0:") and "FATAL: out of disk" in shown and len(shown) < 820
    assert whole(chat, f"context:{saved.id}") == output.encode()
    assert chat.offload(output, tool="bash") == saved
    assert [item.id for item in chat.list_context().items] == [saved.id]


def test_a_preview_is_cut_at_characters_and_is_not_saved_again(chat):
    saved = chat.offload("x" + "語" * 50_000)
    assert "\ufffd" not in saved.text and len(saved.text.encode()) > 1024
    assert chat.offload(saved.text).text == saved.text


def test_a_description_cannot_break_its_link(chat):
    saved = chat.offload(log(100), description="a](context:a1)\n\0b", kind="catalog")
    assert saved.text.splitlines()[-1].startswith("[a)(context:a1) b saved")
    assert [item.id for item in chat.list_context("catalog").items] == [saved.id]
    assert not chat.list_context("artifact").items


def test_with_no_conversation_nothing_is_saved(ctx):
    saved = ctx.conversation("").offload(log(20_000))
    assert (saved.text, saved.id) == (log(20_000), "")


@pytest.mark.parametrize("data", [b"\xff\0", noise(300_000), b"\x80" * 9000], ids=len)
def test_any_bytes_come_back(chat, data):
    saved = chat.offload(data)
    assert whole(chat, saved.id, 7001) == data
    assert saved.text.startswith("[Binary data]")


@sqlite_only
def test_large_output_is_streamed_and_stored_once(new_daemon):
    daemon, data = new_daemon(), noise(9 * 2**20)
    with daemon.client() as ctx:
        first, second = ctx.conversation("first"), ctx.conversation("second")
        id = first.offload(io.BytesIO(data)).id
        assert second.offload(data).id == id
        assert disk_size(daemon) < 1.1 * len(data)
        first.delete()
        daemon.restart()
        assert whole(second, id) == data
        second.delete()
        assert disk_size(daemon) < 2**20

        pieces = [pb.UploadRequest(data=data[n : n + 2**20]) for n in range(0, len(data), 2**20)]
        start = pb.UploadRequest(start=pb.OffloadRequest(conversation_id="cut off"))
        upload = call(start, pb.UploadResponse, pieces)
        assert reason_of(ctx._transport.unary, upload) == "INCOMPLETE_UPLOAD"
        wait_until(lambda: disk_size(daemon) < 2**20)
        assert not ctx.conversations().conversations


def test_output_past_the_limit_is_refused(chat, tmp_path):
    with (tmp_path / "large").open("wb+") as file:
        file.truncate(256 * 2**20 + 1)
        assert reason_of(chat.offload, file) == "OUTPUT_TOO_LARGE"
    assert reason_of(chat.offload, io.StringIO("text")) == "MALFORMED_REQUEST"
    assert not chat.list_context().items


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@sqlite_only
def test_a_full_disk_gives_truncated_output_and_a_warning(new_daemon):
    daemon = new_daemon(settings="[offload]\ntool_thresholds = { Make = 10 }")
    with daemon.client() as ctx:
        chat = ctx.conversation("full")
        earlier = chat.offload("more than ten bytes", tool="make")
        pid, unlimited = daemon.home.running().pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**20, unlimited))
        for size in (2**20, 5 * 2**20):
            output = f"start\n{noise(size).hex()}\nthe end"
            failed = chat.offload(output)
            assert failed.warning and not failed.id and len(failed.text) < 1200
            assert failed.text.startswith("start") and "the end\n[Warning" in failed.text
        assert whole(chat, earlier.id) == b"more than ten bytes"
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert whole(chat, chat.offload(output).id) == output.encode()


def test_the_asyncio_client_uploads_and_exports(daemon, ctx, tmp_path):
    async def run():
        async with AsyncClient(home=daemon.home.path) as client:
            chat = client.conversation(os.urandom(8).hex())
            saved = await chat.offload(b"ab\n" * 3 * 2**20)
            return saved, await chat.export(tmp_path)

    saved, folder = asyncio.run(run())
    assert (folder / "artifacts" / f"{saved.id}.txt").stat().st_size == saved.size == 9 * 2**20


def test_only_forks_and_grantees_can_read(ctx, chat):
    shared, private = chat.offload(log(100)), chat.offload(log(200))
    script = Script("anthropic").step(shared.text).step("needle " + log(5)).step("later")
    chat.prepare(script.body())
    ids = [message.id for message in chat.history().messages]
    earlier = "h" + ids[4][1:]
    fork, child = chat.fork(f"{chat.id}-fork"), ctx.conversation(f"{chat.id}-child")
    child.prepare(Script("gemini", "A subtask.").body())
    for id in (shared.id, earlier, ids[4]):
        assert reason_of(child.read, id) == "CONTEXT_NOT_FOUND"

    assert set(chat.grant(child, earlier)) == {earlier, shared.id}
    chat.delete()
    assert whole(fork, private.id) == log(200).encode()
    fork.delete()
    assert whole(child, shared.id) == log(100).encode()
    assert whole(child, f"{ids[4]}.0") == f"needle {log(5)}".encode()
    assert b"needle" in whole(child, earlier)
    assert [match.id for match in child.grep("needle").matches] == [f"{ids[4]}.0"]
    assert child.grep("module_50.py").total == 1
    for id in (private.id, ids[6]):
        assert reason_of(child.read, id) == "CONTEXT_NOT_FOUND"
    assert len(history(child.prepare(Script("gemini", "A subtask.").body()).body)) == 1

    grandchild = ctx.conversation(f"{chat.id}-grandchild")
    child.grant(grandchild)
    child.delete()
    assert b"needle" in whole(grandchild, earlier) and whole(grandchild, shared.id)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_stored_message_stays_offloaded_until_that_is_undone(chat, dialect):
    script = Script(dialect).step(log(400)).step("small")
    before = chat.prepare(script.body())
    task, _, result, *_ = chat.history().messages
    assert reason_of(chat.offload_message, task.id) == "MESSAGE_PROTECTED"
    assert chat.offload_message(result.id).tokens_saved > before.tokens / 2
    assert chat.offload_message(result.index).tokens_saved == 0

    first = chat.prepare(script.body()).body
    assert_valid(first, dialect)
    assert [whole(chat, id) for id in references(first)] == [log(400).encode()]
    assert [item.id for item in chat.list_context().items] == references(first)
    assert extends(chat.prepare(script.step("more").body()).body, first)
    chat.undo()
    assert log(400) in text_of(chat.prepare(script.body()).body)


def test_the_preview_of_a_streamed_output_shows_an_odd_line_in_its_middle(chat):
    half = "".join(f"10:00:{n % 60:02} INFO served item {n}\n" for n in range(90_000))
    saved = chat.offload(io.BytesIO(f"{half}10:00:07 FEHLER: Platte voll\n{half}".encode()))
    assert "FEHLER: Platte voll" in saved.text
