"""Tracked files and the turns of a conversation."""

import json
import uuid

import pytest

from ctxd.caller import Caller
from ctxd.errors import CtxdError
from ctxd.rpc.services.conversation import ConversationService
from ctxd.rpc.services.file_context import FileContextService
from ctxd.v1 import conversation_pb2
from ctxd.v1 import file_context_pb2 as pb
from tests.workspace.agent import (
    OTHER,
    TEXT,
    Agent,
    anthropic,
    gemini,
    openai_chat,
    openai_responses,
)
from tests.workspace.helpers import write


@pytest.fixture
def app(tmp_path):
    return write(tmp_path, "src/app.py", TEXT)


@pytest.fixture
def chat(ctx, tmp_path, app):
    return ctx.conversation(uuid.uuid4().hex, workspace=tmp_path)


@pytest.mark.parametrize("dialect", [openai_chat, openai_responses, anthropic, gemini])
@pytest.mark.parametrize("tool", ["read_file", "a_tool_of_the_hosts"])
@pytest.mark.parametrize("recorded", ["before any turn", "between turns"])
def test_a_read_that_left_the_window_is_evicted(chat, dialect, tool, recorded):
    agent = Agent(chat, dialect)
    if recorded == "between turns":
        agent.work(2), agent.turn()
    agent.read(tool), chat.record_file("src/app.py")
    assert agent.state == "current"
    agent.turn()
    assert agent.state == "current"
    agent.work(40)
    assert "value_77 = 77" not in json.dumps(agent.turn()) and agent.state == "evicted"
    agent.read(tool), chat.record_file("src/app.py")
    assert agent.state == "current"
    agent.turn()
    assert agent.state == "current"


@pytest.mark.parametrize("tool", ["read_file", "a_tool_of_the_hosts"])
def test_a_read_recorded_after_its_turn(chat, app, tool):
    agent = Agent(chat)
    call_id = agent.read(tool, str(app))
    agent.work(8), agent.turn()
    chat.record_file(app, call_id=None if tool == "read_file" else call_id)
    assert agent.state == "current"
    while "value_77 = 77" in json.dumps(agent.turn()):
        assert agent.state == "current"
        agent.work(1)
    assert agent.state == "evicted"


def test_a_read_is_found_late_in_a_history_that_arrives_at_once(chat):
    agent = Agent(chat)
    chat.record_file("src/app.py")
    agent.work(40), agent.read(), agent.turn()
    assert agent.state == "current"


def test_a_file_in_the_task_is_never_evicted(chat):
    agent = Agent(chat)
    chat.record_file("src/app.py", "mention")
    agent.work(40), agent.turn()
    assert agent.state == "current"


@pytest.mark.parametrize("kept", [1, 2])
def test_a_rewind_to_before_the_read_evicts_it(chat, kept):
    agent = Agent(chat)
    agent.work(2), agent.turn()
    agent.read(), chat.record_file("src/app.py"), agent.turn()
    del agent.steps[kept:]
    agent.turn()
    assert agent.state == "evicted"


def test_a_notice_comes_once_at_the_end_and_keeps_the_cache(chat, app):
    agent = Agent(chat)
    agent.read(), chat.record_file(app)
    app.write_text(OTHER)
    quiet = agent.turn()["messages"]
    assert quiet == openai_chat(agent.steps)["messages"]
    chat.set_file_notices()
    agent.work(1), agent.turn(dry_run=True)
    told = agent.turn()["messages"]
    assert told[: len(quiet)] == quiet and "+value_50 = -1" in json.dumps(told[-1])
    agent.work(1)
    later = agent.turn()["messages"]
    assert later[: len(told)] == told and json.dumps(later).count("+value_50") == 1
    app.write_text(TEXT)
    agent.work(1)
    assert "is again as you saw it" in json.dumps(agent.turn()["messages"][-1])


def test_a_notice_that_a_rewind_removed_comes_again(chat, app):
    agent = Agent(chat)
    chat.set_file_notices()
    agent.read(), chat.record_file(app), agent.work(2), agent.turn()
    app.write_text(OTHER)
    agent.turn()
    del agent.steps[1:]
    assert json.dumps(agent.turn()).count("+value_50") == 1


@pytest.mark.parametrize("changed", [True, False])
def test_a_read_outlasts_a_cut_unless_the_file_has_changed(chat, app, changed):
    agent = Agent(chat)
    agent.work(6), agent.read(), chat.record_file(app), agent.turn()
    app.write_text(OTHER if changed else TEXT)
    agent.work(8)
    sent = json.dumps(agent.turn())
    assert "log 0 " * 150 not in sent
    assert ("value_77 = 77" in sent) != changed


def test_a_network_caller_never_makes_the_daemon_read_its_disk(new_core, tmp_path, app):
    core, remote = new_core(), Caller(local=False)
    files, conversations = FileContextService(core), ConversationService(core)
    place = {"conversation_id": "task", "workspace": str(tmp_path)}
    read = pb.RecordFileRequest(**place, path="src/app.py", source=pb.RECORD_SOURCE_READ_TOOL)
    files.record_file(read, Caller())
    files.set_file_notices(pb.SetFileNoticesRequest(**place, enabled=True), Caller())
    app.write_text(OTHER)
    turn = conversation_pb2.PrepareRequest(conversation_id="task")
    turn.request.body = json.dumps(openai_chat([])).encode()

    def sees_the_change(caller):
        return b"has changed" in conversations.prepare(turn, caller).SerializeToString()

    assert not sees_the_change(remote)
    [file] = files.get_file_states(pb.GetFileStatesRequest(**place), remote).files
    assert file.state == pb.FILE_STATE_CURRENT
    files.get_file_states(pb.GetFileStatesRequest(**place | {"workspace": "/other"}), remote)
    with pytest.raises(CtxdError, match="Only a local caller"):
        files.record_file(read, remote)
    assert sees_the_change(Caller())


def test_daemons_share_tracked_files_and_a_retry_counts_once(new_core):
    services, place = [FileContextService(new_core()) for _ in range(2)], {"conversation_id": "a"}
    for number in range(4):
        source = pb.RECORD_SOURCE_WRITE_TOOL
        event = pb.RecordFileRequest(**place, path="a.py", source=source, request_id=str(number))
        for service in services[:: 1 if number % 2 else -1]:
            service.record_file(event, Caller())
    take = pb.TakeFileSetRequest(**place, set=pb.FILE_SET_CHECKPOINT_POSSIBLE, request_id="once")
    for service in services:
        log = service.export_task_metadata(pb.ExportTaskMetadataRequest(**place), Caller())
        assert len(json.loads(log.json)["files_in_context"]) == 4
        assert service.take_file_set(take, Caller()).paths == ["a.py"]
        assert not service.get_file_states(pb.GetFileStatesRequest(**place), Caller("rival")).files
