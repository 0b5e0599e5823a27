import json
import os
import threading
import time
import uuid
from contextlib import closing

import pytest

from ctxd.caller import Caller
from ctxd.errors import InvalidArgument
from ctxd.workspace.boundary import workspace_of
from ctxd.workspace.files.watcher import Watcher
from tests.daemons import refused, wait_until
from tests.workspace.helpers import write

TEXT = "".join(f"value_{number} = {number}\n" for number in range(1, 101))
OTHER = TEXT.replace("= 50\n", "= -1\n")


@pytest.fixture
def app(tmp_path):
    return write(tmp_path, "src/app.py", TEXT)


@pytest.fixture
def chat(ctx, tmp_path, app):
    """It has read src/app.py."""
    chat = ctx.conversation(uuid.uuid4().hex, workspace=tmp_path)
    chat.record_file("src/app.py", "read")
    return chat


def state(chat):
    return chat.file_states()["src/app.py"]


def records(chat):
    return json.loads(chat.export_task_metadata())["files_in_context"]


def sources(chat):
    return [record["record_source"] for record in records(chat)]


def test_states_follow_the_content(chat, app):
    assert chat.file_states() == {"src/app.py": "current"}
    app.write_text(OTHER)
    assert state(chat) == "changed"
    app.write_text(TEXT)
    assert state(chat) == "current"
    app.unlink()
    assert state(chat) == "deleted"
    app.write_text(OTHER)
    chat.record_file(app, "read")
    assert chat.file_states() == {"src/app.py": "current"}


def test_asking_creates_no_conversation(ctx, tmp_path):
    chat = ctx.conversation(uuid.uuid4().hex, workspace=tmp_path)
    assert chat.file_states() == {}
    with refused("CONVERSATION_NOT_FOUND"):
        chat.fork("never")


@pytest.mark.parametrize("settle", [0, 0.1])
def test_a_change_that_keeps_size_and_time(chat, app, settle):
    time.sleep(settle)
    assert state(chat) == "current"
    before = app.stat()
    app.write_text(OTHER)
    os.utime(app, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert app.stat().st_size == before.st_size and state(chat) == "changed"


def test_a_touch_or_an_atomic_save_of_the_same_text_is_no_change(chat, app):
    app.touch()
    chat.report_file_change(app)
    write(app.parent, "app.py.tmp", "\ufeff" + TEXT.replace("\n", "\r\n")).replace(app)
    chat.report_file_change(app, deleted=True)
    assert (state(chat), chat.take_recently_modified()) == ("current", [])


def test_one_save_is_one_user_edit_however_many_events(chat, app):
    app.write_text("")
    chat.report_file_change(app)
    app.write_text(OTHER)
    chat.report_file_change(app), chat.report_file_change(app)
    assert sources(chat) == ["read_tool", "user_edited"]
    assert chat.take_recently_modified() == ["src/app.py"]
    assert chat.take_recently_modified() == []


def test_a_save_with_no_event_is_found_by_the_next_read(chat, app):
    app.write_text(OTHER)
    chat.record_file(app, "read")
    assert sources(chat) == ["read_tool", "user_edited", "read_tool"]


@pytest.mark.parametrize("source", ["write", "edit", "roo_edited"])
@pytest.mark.parametrize("order", ["watcher first", "host first", "announced"])
def test_the_agents_own_write_is_no_user_edit(chat, app, source, order):
    if order == "announced":
        chat.announce_write(app)
    app.write_text(OTHER)
    if order != "host first":
        chat.report_file_change(app)
        assert state(chat) == ("current" if order == "announced" else "changed")
    chat.record_file(app, source)
    chat.report_file_change(app)
    assert (state(chat), chat.take_recently_modified()) == ("current", [])
    assert [record["user_edit_date"] for record in records(chat)] == [None, None]
    assert chat.take_checkpoint_possible() == ["src/app.py"]
    assert chat.take_checkpoint_possible() == []


def test_an_announcement_hides_no_other_change(chat, app):
    chat.announce_write(app, "what the agent will write")
    app.write_text(OTHER)
    assert state(chat) == "changed"
    chat.record_file(app, "read")
    chat.announce_write(app)
    app.write_text("the agent's")
    assert state(chat) == "current"
    app.write_text("the user's")
    assert state(chat) == "changed"


def test_an_edit_on_top_of_an_unseen_change_leaves_it_unseen(chat, app):
    app.write_text(OTHER)
    chat.announce_write(app)
    app.write_text(OTHER + "more = 1\n")
    assert state(chat) == "changed"
    chat.record_file(app, "edit")
    assert (state(chat), chat.take_recently_modified()) == ("changed", ["src/app.py"])


def test_records_inherit_their_dates(chat, app):
    for source in ("user_edited", "diff_apply", "mention", "file_mentioned"):
        chat.record_file(app, source)
    log = records(chat)
    assert [record["record_state"] for record in log] == ["stale"] * 4 + ["active"]
    names = ("roo_read_date", "roo_edit_date", "user_edit_date")
    (read, *unset), user, edit, mention, _ = ([r[name] for name in names] for r in log)
    assert abs(read - 1000 * time.time()) < 600_000 and unset == [None, None]
    assert user[:2] == [read, None] and edit == [edit[1], edit[1], user[2]]
    assert mention[1:] == edit[1:] and mention[0] >= edit[0] >= user[2] >= read


def test_only_the_lines_that_were_read_count(chat, tmp_path):
    part = write(tmp_path, "part.py", TEXT)
    chat.record_file(part, lines=(1, 10))
    status = chat.record_file(part, lines=(60, 70))
    assert [(lines.first, lines.last) for lines in status.lines] == [(1, 10), (60, 70)]
    part.write_text(OTHER)
    assert chat.file_states(part) == {"part.py": "current"}
    part.write_text(OTHER.replace("value_5 ", "other_5 "))
    assert chat.file_states(part) == {"part.py": "changed"}


def test_an_unsaved_buffer_stands_until_the_disk_changes(chat, app):
    chat.report_file_change(app, OTHER)
    assert state(chat) == "changed" and "+value_50 = -1" in chat.file_notice()
    chat.record_file(app, "read")
    assert state(chat) == "changed"
    chat.record_file(app, "read", content=OTHER)
    assert state(chat) == "current"
    app.write_text(OTHER)
    assert state(chat) == "current" and sources(chat).count("user_edited") == 1
    app.write_text(TEXT)
    assert state(chat) == "changed"


def test_a_rename_is_named(chat, app):
    app.rename(app.with_name("main.py"))
    assert chat.file_states() == {"src/app.py": "deleted"}
    assert "`src/app.py` was renamed to `src/main.py`." in chat.file_notice()


def test_a_host_that_sends_content(ctx):
    chat = ctx.conversation(uuid.uuid4().hex)
    chat.record_file("./src/app.py", content=TEXT)
    chat.report_file_change("src/app.py", TEXT)
    assert state(chat) == "current"
    chat.report_file_change("src\\app.py", OTHER)
    assert state(chat) == "changed" and "+value_50 = -1" in chat.file_notice()
    chat.record_file("src/app.py", "edit", content=OTHER)
    assert (state(chat), chat.take_recently_modified()) == ("current", [])
    chat.report_file_change("src/app.py")
    assert state(chat) == "changed"
    chat.record_file("src/app.py")
    assert state(chat) == "current"
    assert chat.report_file_change("src/app.py", moved_to="lib/app.py").moved_to == "lib/app.py"
    assert state(chat) == "deleted"


def test_the_notice_has_a_diff_only_where_that_is_cheaper(chat, app, tmp_path):
    assert chat.file_notice() == ""
    for name, text in {"rewritten.py": "a = 1\n", ".env": TEXT, "gone.py": "x"}.items():
        chat.record_file(write(tmp_path, name, text))
    app.write_text(TEXT.replace("value_50 = 50", "```"))
    write(tmp_path, "rewritten.py", "b = 2\n"), write(tmp_path, ".env", OTHER)
    (tmp_path / "gone.py").unlink()
    assert chat.file_notice().splitlines()[1:] == [
        "- `.env` has changed. Read it again before you rely on it.",
        "- `gone.py` was deleted.",
        "- `rewritten.py` has changed. Read it again before you rely on it.",
        "- `src/app.py` has changed:",
        *("````diff", "@@ -48,5 +48,5 @@", " value_48 = 48", " value_49 = 49", "-value_50 = 50"),
        *("+```", " value_51 = 51", " value_52 = 52", "````"),
    ]
    short = chat.file_notice("gpt-4o", max_tokens=60)
    assert short.endswith("other files.") and "diff\n" not in short


def test_pipes_huge_files_and_links_out(chat, app, tmp_path, tmp_path_factory):
    huge = write(tmp_path, "huge.bin", "")
    os.truncate(huge, 2**36)
    chat.record_file(huge)
    assert chat.file_states(huge) == {"huge.bin": "current"}
    os.truncate(huge, 2**36 + 1)
    assert chat.file_states(huge) == {"huge.bin": "changed"}
    os.mkfifo(tmp_path / "pipe")
    with refused("NOT_A_FILE"):
        chat.record_file("pipe")
    (tmp_path / "pipe").replace(app)
    assert state(chat) == "deleted"
    app.unlink()
    app.symlink_to(write(tmp_path_factory.mktemp("outside"), "app.py", OTHER))
    assert state(chat) == "deleted" and "value" not in chat.file_notice()
    with refused("OUTSIDE_WORKSPACE"):
        chat.record_file(app)


def test_bad_requests(chat):
    with refused("INVALID_SOURCE"):
        chat.record_file("src/app.py", "skimmed")
    with refused("INVALID_RANGE"):
        chat.record_file("src/app.py", lines=(5, 2))
    faults = ({"record_source": "guess"}, {"roo_read_date": 1_700_000_000}, {"path": None})
    for fault in faults:
        text = json.dumps({"files_in_context": [records(chat)[0] | fault]})
        with refused("MALFORMED_METADATA"):
            chat.import_task_metadata(text)
    for text, cause in [("", "is empty"), ("```json\n{}\n```", "Markdown fence")]:
        with pytest.raises(InvalidArgument, match=cause):
            chat.import_task_metadata(text)
    assert sources(chat) == ["read_tool"]


def test_metadata_goes_out_and_comes_in(ctx, chat, tmp_path):
    chat.record_file(write(tmp_path, "b.py", "1"), "write")
    chat.record_file("src/app.py", "mention")
    log = records(chat)
    future = time.time() + 60
    os.utime(tmp_path / "b.py", (future, future))
    other = ctx.conversation(uuid.uuid4().hex, workspace=tmp_path)
    other.record_file("replaced.py")
    outside = log[0] | {"path": "../outside.py"}
    reply = other.import_task_metadata(json.dumps({"files_in_context": [*log, outside]}))
    assert (reply.files, reply.skipped) == (2, ["../outside.py"])
    assert records(other) == log
    assert other.file_states() == {"b.py": "changed", "src/app.py": "current"}


def test_changes_are_streamed(chat, app, tmp_path):
    events = chat.watch_files()
    assert [file.path for file in next(events).files] == ["src/app.py"]
    write(app.parent, "app.py.tmp", OTHER).replace(app)
    assert next(events).files[0].user_edit_time
    chat.record_file(write(tmp_path, "new/b.py", "1"))
    assert [file.path for file in next(events).files] == ["new/b.py"]
    events.close()


def test_the_watcher_hears_of_a_file_moved_to_another_folder(tmp_path, app):
    workspace, heard = workspace_of(Caller(), str(tmp_path)), threading.Event()
    with closing(Watcher(heard.set)) as watcher:
        watcher.follow(workspace, ["src/app.py"])
        wait_until(lambda: app.touch() or heard.wait(0.1))
        app.rename(tmp_path / "main.py")
        wait_until(lambda: "main.py" in watcher.new_files(workspace))


def test_a_fork_has_its_own_files(chat, app):
    app.write_text(OTHER)
    fork = chat.fork(uuid.uuid4().hex)
    assert "+value_50 = -1" in fork.file_notice()
    fork.record_file(app)
    assert (state(chat), state(fork)) == ("changed", "current")


def test_states_and_sets_survive_a_crash(new_daemon, tmp_path, app):
    daemon = new_daemon()
    daemon.run("files", "record", "task", "src/app.py", "write", cwd=tmp_path)
    daemon.kill()
    app.write_text(OTHER)
    assert daemon.run("files", "states", "task").stdout.split() == ["changed", "src/app.py"]
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        assert chat.take_checkpoint_possible() == chat.take_recently_modified() == ["src/app.py"]
        assert "+value_50 = -1" in chat.file_notice()


def test_no_diff_shows_a_secret_through_a_link(chat, app, tmp_path):
    target = write(tmp_path, "config/production", TEXT)
    (tmp_path / ".env").symlink_to(target)
    chat.record_file(".env")
    target.write_text(f"KEY=hunter2\n{TEXT}")
    app.unlink(), app.symlink_to(write(tmp_path, "prod.env", f"KEY=hunter2\n{TEXT}"))
    notice = chat.file_notice()
    assert notice.count("has changed") == 2 and "hunter2" not in notice


def test_a_path_that_can_be_no_file_is_deleted(chat, app):
    app.unlink(), app.symlink_to(app)
    chat.record_file("x" * 300)
    assert set(chat.file_states().values()) == {"deleted"}


@pytest.mark.parametrize("source", ["write", "edit"])
def test_a_write_recorded_before_it_reaches_the_disk_is_no_user_edit(chat, app, source):
    chat.record_file(app, source, content=OTHER)
    app.write_text(OTHER)
    assert state(chat) == "current" and not chat.take_recently_modified()
