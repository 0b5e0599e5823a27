"""Files that are tracked from the history alone."""

import json
import time
import uuid

import pytest

from ctxd.rpc.services.conversation import ConversationService
from ctxd.rpc.services.file_context import FileContextService
from ctxd.v1 import conversation_pb2, file_context_pb2
from tests.workspace.agent import OTHER, TEXT, Agent, anthropic, gemini, in_text, openai_chat
from tests.workspace.agent import openai_responses as responses
from tests.workspace.helpers import REMOTE, write

APP = "src/app.py"
NOTICE = "Files have changed"
CODE = "import os\n\n\ndef main():\n\tlimit = 10\n\treturn limit\n"
EDIT = {"path": APP, "old_string": "value_7 = 7\n", "new_string": "value_7 = 7\nseven = 7\n"}
EDITED = TEXT.replace(EDIT["old_string"], EDIT["new_string"])


@pytest.fixture
def app(tmp_path):
    return write(tmp_path, APP, TEXT)


@pytest.fixture
def agent(ctx, tmp_path, app):
    chat = ctx.conversation(uuid.uuid4().hex, workspace=tmp_path)
    chat.set_file_notices()
    return Agent(chat)


def notices(agent):
    return [m["content"] for m in agent.turn()["messages"] if NOTICE in str(m.get("content"))]


def numbered(form):
    return lambda text: "\n".join(form.format(*row) for row in enumerate(text.splitlines(), 1))


LAYOUTS = {
    "plain": str,
    "stripped": str.strip,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "arrows": lambda text: (
        numbered("{:6}→{}")(text) + "\n\n<system-reminder>\nMind what you read.\n</system-reminder>"
    ),
    "tabs expanded": lambda text: (
        "Here's the result of running `cat -n` on /src/app.py:\n"
        + numbered("{:6}\t{}")(text.expandtabs())
    ),
    "bars": lambda text: (
        f"<file><path>{APP}</path>\n<content>\n{numbered('{} | {}')(text)}\n</content>\n</file>"
    ),
    "colons": lambda text: f"<content>\n{numbered('{}: {}')(text)}\n\n(End of file)\n</content>",
    "labels": numbered("L{}: {}"),
    "tight labels": numbered("L{}:{}"),
    "exit code": lambda text: f"Exit code: 0\nWall time: 0.1 seconds\nOutput:\n{text}",
    "fenced": lambda text: f"Contents of {APP}:\n```python\n{text}```",
    "json": lambda text: json.dumps({"output": text, "metadata": {"exit_code": 0}}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_read_is_judged_by_what_it_showed(agent, tmp_path, layout):
    texts = {"code": CODE, "line": "limit = 10\n", "flat": "a = 1\nlimit = 10\nb = 2\n"}
    changes = {
        "same": str,
        "edited": lambda text: text.replace("10", "20"),
        "longer": lambda text: text + "more = 1\n",
        "shorter": lambda text: "".join(text.splitlines(True)[:-1]),
    }
    expected = {}
    for kind, text in texts.items():
        for how, change in changes.items():
            path = f"{kind}/{how}/app.py"
            agent.call("read_file", {"path": path}, LAYOUTS[layout](text))
            write(tmp_path, path, change(text))
            expected[path] = "current" if how == "same" else "changed"
    if layout == "stripped":
        del expected["line/longer/app.py"]  # One bare line could be a tool's remark.
    agent.turn()
    assert agent.chat.file_states(*expected) == expected


@pytest.mark.parametrize("dialect", [openai_chat, responses, anthropic, gemini, in_text])
def test_a_read_and_the_models_own_edit_need_no_bookkeeping(agent, app, dialect):
    agent.dialect = dialect
    agent.read(), agent.turn()
    assert agent.state == "current"
    agent.call("edit_file", EDIT, "Done."), app.write_text(EDITED)
    assert NOTICE not in json.dumps(agent.turn()) and agent.state == "current"
    assert agent.chat.take_checkpoint_possible() == [APP]
    assert agent.chat.take_recently_modified() == []
    app.write_text(EDITED.replace("= 50\n", "= -1\n"))
    agent.work(1)
    sent = json.dumps(agent.turn())
    assert "+value_50 = -1" in sent and "+seven" not in sent and agent.state == "changed"


def test_a_change_between_the_read_and_the_turn_is_told_with_its_diff(agent, app):
    agent.read(), app.write_text(OTHER)
    [notice] = notices(agent)
    assert "-value_50 = 50\n+value_50 = -1" in notice
    assert agent.chat.take_recently_modified() == [APP]


@pytest.mark.parametrize("watched", [False, True])
@pytest.mark.parametrize(
    ("tool", "arguments", "after"),
    [
        ("edit_file", EDIT, EDITED),
        ("write_file", {"path": APP, "content": OTHER}, OTHER),
        ("bash", {"command": f"sed -i s/=.50/=-1/ {APP} && make"}, OTHER),
        ("bash", {"command": f"cat > {APP} <<'END'\n{OTHER}END"}, OTHER),
        ("bash", {"command": f"rm {APP}"}, None),
    ],
    ids=["edit", "write", "sed", "here-document", "rm"],
)
def test_the_models_own_change_is_no_news(agent, app, watched, tool, arguments, after):
    agent.read(), agent.turn()
    app.write_text(after) if after else app.unlink()
    if watched:
        assert agent.state != "current"
    agent.call(tool, arguments, "Done.")
    assert not notices(agent) and agent.state == ("current" if after else "deleted")
    assert agent.chat.take_recently_modified() == []


def test_a_users_change_beside_the_models_edit_is_told(agent, app):
    agent.read(), agent.turn()
    agent.call("edit_file", EDIT, "Done."), app.write_text(EDITED.replace("= 50\n", "= -1\n"))
    [notice] = notices(agent)
    assert "+value_50 = -1" in notice and "seven" not in notice
    again = {"path": APP, "old_string": "seven = 7", "new_string": "eight = 8"}
    agent.call("edit_file", again, "Done.")
    app.write_text(app.read_text().replace("seven = 7", "eight = 8"))
    assert notices(agent) == [notice]


def test_an_unsaved_change_comes_with_its_diff_and_its_saving_is_told(agent, app):
    app.write_text("a = 1\n")
    agent.call("read_file", {"path": APP}, "a = 1\n"), agent.turn()
    agent.chat.report_file_change(app, "b = 2\n"), agent.work(1)
    [notice] = notices(agent)
    assert "unsaved" in notice and "-a = 1\n+b = 2" in notice and "Read it again" not in notice
    app.write_text("b = 2\n"), agent.work(1)
    _, notice = notices(agent)
    assert "unsaved" not in notice and "Read it again" in notice


def test_a_long_unsaved_change_is_cut_to_fit(agent, app):
    agent.read(), agent.turn()
    agent.chat.report_file_change(app, "".join(f"new_{n} = 0\n" for n in range(2000)) + TEXT)
    notice = agent.chat.file_notice("gpt-4o", max_tokens=200)
    assert "+new_0 = 0" in notice and notice.endswith("cut short here.\n```") and len(notice) < 800


def test_an_unsaved_change_is_told_against_the_disk_if_no_read_is_shown(agent, app):
    app.write_text(TEXT * 40)
    agent.call("read_file", {"path": APP}, agent.chat.offload(TEXT * 40, tool="read_file").text)
    agent.turn()
    agent.chat.report_file_change(app, OTHER + TEXT * 39)
    notice = agent.chat.file_notice()
    assert "Against the file on disk" in notice and "-value_50 = 50\n+value_50 = -1" in notice


def test_a_history_that_arrives_at_once(agent, app):
    agent.read(), agent.call("edit_file", EDIT, "Done."), app.write_text(EDITED)
    agent.call("edit_file", EDIT | {"old_string": "value_9 = 9\n"}, "Error: no match was found.")
    assert not notices(agent) and agent.state == "current"


def test_a_reworded_last_message_keeps_its_notice_and_applies_no_edit_twice(agent, app):
    agent.read(), agent.turn()
    agent.call("edit_file", EDIT, "Done."), app.write_text(EDITED), agent.turn()
    agent.steps[-1] = (*agent.steps[-1][:3], "It is done.")
    assert not notices(agent)
    app.write_text(OTHER)
    for words in ("Go on.", "Please go on.", "Do go on."):
        body = openai_chat(agent.steps)
        body["messages"].append({"role": "user", "content": words})
        assert json.dumps(agent.chat.prepare(body).body).count(NOTICE) == 1


@pytest.mark.parametrize("recorded", [False, True])
def test_a_preview_is_not_the_file(agent, app, recorded):
    app.write_text(TEXT * 40)
    saved = agent.chat.offload(TEXT * 40, tool="read_file")
    agent.call("read_file", {"path": APP}, saved.text)
    if recorded:
        agent.chat.record_file(APP)
    assert saved.id and not notices(agent) and agent.state == "evicted"


def test_a_part_of_a_file_holds_while_its_lines_do(agent, app):
    lines = TEXT.splitlines(True)
    agent.call("bash", {"command": f"sed -n 10,20p {APP}"}, "".join(lines[9:20]))
    agent.call("read_file", {"path": APP}, "".join(lines[:5]) + "[File truncated: 95 more lines]")
    app.write_text(OTHER)
    assert not notices(agent)
    assert [(r.first, r.last) for r in agent.chat.files().files[0].lines] == [(10, 20), (1, 5)]
    app.write_text(TEXT.replace("= 15\n", "= -1\n"))
    assert agent.state == "changed"


@pytest.mark.parametrize(
    "form",
    [
        "{}…512 tokens truncated…{}",
        "<warning>\nThe output was too long.\nPlease ask for less.\n</warning><output_head>\n{}\n"
        "</output_head>\n<elided_chars>\n900 characters elided\n</elided_chars>\n<output_tail>\n{}",
    ],
)
def test_a_read_without_its_middle_is_no_change(agent, form):
    agent.call("bash", {"command": f"cat {APP}"}, form.format(TEXT[:250], TEXT[-250:]))
    assert not notices(agent)
    assert [(r.first, r.last) for r in agent.chat.files().files[0].lines] == [(1, 19)]


def test_an_unknown_layout_is_no_change_and_no_base_for_a_diff(agent, app):
    time.sleep(0.15)
    agent.turn()
    agent.call("read_file", {"path": APP}, "An outline\n100 assignments\nno functions\n")
    assert not notices(agent)
    app.write_text(OTHER), agent.work(1)
    [notice] = notices(agent)
    assert "value_50" not in notice


def test_what_is_no_file_of_the_workspace_is_not_tracked(agent, tmp_path):
    for path in ("../outside.py", "src"):
        agent.call("read_file", {"path": path}, TEXT)
    agent.call("read_file", {"path": "gone.py"}, "Error: ENOENT: no such file or directory")
    agent.call("get_file_contents", {"repo": "other", "path": APP}, CODE)
    agent.call("bash", {"command": "cat in_another_folder.py"}, CODE)
    agent.call("bash", {"command": "make > build.log"}, ""), write(tmp_path, "build.log", "ok")
    assert not notices(agent) and agent.chat.file_states() == {}


def test_a_hosts_own_record_is_not_made_twice(agent):
    agent.read(), agent.chat.record_file(APP), agent.turn()
    assert len(json.loads(agent.chat.export_task_metadata())["files_in_context"]) == 1


def test_a_folder_that_has_gone_does_not_stop_a_turn(ctx, tmp_path):
    agent = Agent(ctx.conversation(uuid.uuid4().hex, workspace=tmp_path / "gone"))
    agent.read()
    assert agent.turn() == openai_chat(agent.steps)


def test_a_network_callers_files_are_known_from_the_history(new_core, tmp_path, app):
    core, agent = new_core(), Agent(None)
    place, files = {"conversation_id": "a", "workspace": str(tmp_path)}, FileContextService(core)
    app.write_text("What only the daemon's own user may see.\n")
    for call in (("read_file", {"path": APP}, TEXT), ("edit_file", EDIT, "Done.")):
        agent.call(*call)
        turn = conversation_pb2.PrepareRequest(**place)
        turn.request.body = json.dumps(openai_chat(agent.steps)).encode()
        ConversationService(core).prepare(turn, REMOTE)
    for text, state in ((EDITED, "FILE_STATE_CURRENT"), (OTHER, "FILE_STATE_CHANGED")):
        change = file_context_pb2.ReportFileChangeRequest(**place, path=APP, content=text.encode())
        found = files.report_file_change(change, REMOTE).file.state
        assert file_context_pb2.FileState.Name(found) == state


def test_a_turn_after_a_restart_reads_no_hidden_step(new_core, tmp_path, app):
    agent, caller = Agent(None), REMOTE._replace(local=True)
    place = {"conversation_id": "a", "workspace": str(tmp_path)}

    def turn(core):
        request = conversation_pb2.PrepareRequest(**place)
        request.options.window = 8000
        request.request.body = json.dumps(openai_chat(agent.steps)).encode()
        return ConversationService(core).prepare(request, caller).SerializeToString()

    core = new_core()
    notices_on = file_context_pb2.SetFileNoticesRequest(**place, enabled=True)
    FileContextService(core).set_file_notices(notices_on, caller)
    agent.read(), turn(core), agent.work(100), turn(core)
    app.write_text(OTHER)
    core = new_core()
    agent.call("read_file", {"path": "b.py"}, CODE), write(tmp_path, "b.py", CODE)
    assert NOTICE.encode() in turn(core)
    with core.engine.conversations.open(caller.tenant, "a") as snapshot:
        assert snapshot.history.in_memory[0] < len(snapshot.history) / 3


def test_conversations_are_listed_by_workspace_with_the_newest_turn_first(ctx, tmp_path):
    folders = [tmp_path / name for name in ("app", "app/sub", "app", "apple")]
    chats = [ctx.conversation(uuid.uuid4().hex, workspace=folder) for folder in folders]
    for chat, folder in zip(chats, folders, strict=True):
        write(folder, APP, TEXT)
        agent = Agent(chat)
        agent.read(), agent.turn()
    chats[0].report_file_change(APP, OTHER)
    first = ctx.conversations(2, workspace=folders[0])
    rest = ctx.conversations(2, first.next_page_token, workspace=folders[0])
    found = [*first.conversations, *rest.conversations]
    assert [each.id for each in found] == [chat.id for chat in chats[2::-1]]
    assert found[1].workspace == str(folders[1]) and found[1].meter.ListFields()
    assert not rest.next_page_token
