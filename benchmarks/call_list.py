"""Every RPC and command, with what to give it. What an entry does to get ready is not timed.

A name may go on, after a comma, with the case that it stands for. Those in a SIZED table are timed
at each size and for each model. Entries run in order, and the last two empty the database.
"""

import json
from collections.abc import Callable
from typing import Any

from benchmarks.drivers import METHODS, send
from benchmarks.scenes import Json, Scene
from ctxd.client.sent import frozen
from ctxd.v1.housekeeping_pb2 import ExportConversationRequest

# A request's fields, or those of each request in a stream. `conversation_id`, `workspace` and
# `model` are the scene's unless they are given.
Fields = Callable[[Scene], Json | list[Json]]
# The arguments after a command's name. It runs in the workspace.
Arguments = Callable[[Scene], str]

UNTIMED = {
    "Stop": "`ctxd stop` times it",
    "SendRules": "it is for network callers",
    "ReplayLog": "it is many turns, and ONLY=growth times it",
    "ctxd replay": "likewise",
    "ctxd serve": "`ctxd ensure, starting` times its start",
}
# Nothing is sent to it.
_UNUSED_UPSTREAM = "http://upstream.invalid"
_OVERFLOW = "prompt is too long: 90000 tokens > 80000 maximum"
_FOUND = r"def \w+_error\("


def _nothing(_: Scene) -> Json:
    return {}


def _request(body: Json) -> Json:
    return {"request": {"body": json.dumps(body).encode()}}


def _fit(s: Scene, body: Json, field: str = "options") -> Json:
    return _request(body) | {field: {"budget": s.world.size.budget, "accept_splice": True}}


def _continued(s: Scene, body: Json) -> Json:
    """What a client sends for a body that follows its handle's last turn."""
    return _fit(s, {}) | {"request": {"continuation": frozen(body, s.chat._sent).continuation()}}


def _later(s: Scene) -> Json:
    s.turn()
    return _continued(s, s.grown())


def _append(s: Scene) -> Json:
    revision = s.turn().revision
    return _fit(s, {"messages": s.grown()["messages"][-2:]}) | {"append_since": revision}


def _import(s: Scene) -> list[Json]:
    request = ExportConversationRequest(conversation_id="first")
    pieces: list[Any] = send(s.ctx, METHODS["ExportConversation"], [request])
    start = {"conversation_id": s.world.new_name()}
    return [*(start | {"piece": each.piece} for each in pieces), start | {"last": True}]


def _keystroke(s: Scene) -> Json:
    s.ctx.record_edit("typed.py", before=s.text, workspace=s.world.folder)
    at = {"line": 1, "character": 0}
    return {"path": "typed.py", "changes": [{"range": {"start": at, "end": at}, "text": "x"}]}


def _opened(s: Scene) -> Json:
    s.ctx.open_inspector()
    return {}


def _edited(s: Scene) -> str:
    s.ctx.record_edit("closed.py", before="a\n", after="b\n", workspace=s.world.folder)
    return "closed.py"


def _new_output(s: Scene) -> int:
    """The index of a message that no other conversation has."""
    s.turn(s.world.new_text())
    return len(s.history) - 1


def _undone(s: Scene) -> str:
    s.cut().undo()
    return s.chat.id


def _first_output(s: Scene) -> Json:
    return {"key": s.chat.history(offset=2, limit=1).messages[0].key}


RPCS: dict[str, Fields] = {
    "GetStatus": _nothing,
    "GetLimits": _nothing,
    "GetBudget": _nothing,
    "ListModels": lambda s: {"query": "claude"},
    "ClassifyError": lambda s: {"text": _OVERFLOW, "status": 400},
    "RefreshCatalogue": lambda s: {"source": str(s.world.folder / s.world.catalogue)},
    "ResetCatalogue": _nothing,
    "ClearTokenCache": _nothing,
    "GetContextTools": lambda s: {"dialect": "DIALECT_ANTHROPIC"},
    "ListSummarisers": _nothing,
    "GetSettings": _nothing,
    "UpdateSettings": lambda s: {
        "settings": [{"key": "fitting.exempt_tools", "value_json": f'["{s.world.new_name()}"]'}]
    },
    "ResetSettings": lambda s: {"keys": ["fitting"]},
    "GetSizePolicy": _nothing,
    "UpdateSizePolicy": lambda s: {"scope": {"text": True}, "policy": {"max_lines": 400}},
    "GetStatistics": _nothing,
    "ResetStatistics": _nothing,
    "ListRules": _nothing,
    "WatchRules": _nothing,
    "RenderRules": _nothing,
    "FollowRules": lambda s: {"enabled": True},
    "ToggleRule": lambda s: {
        "path": "AGENTS.md",
        "enabled": not s.ctx.render_rules(s.world.folder).text,
    },
    "ConvertRulesFile, with nothing to convert": _nothing,
    "CloseDocument": lambda s: {"path": _edited(s)},
    "ClearEdits": lambda s: {"path": _edited(s)},
    "SetFileNotices": lambda s: {"enabled": True},
    "CreateBaseUrl": lambda s: {"upstream": _UNUSED_UPSTREAM, "group": s.world.new_name()},
    "ListBaseUrls": _nothing,
    "RevokeBaseUrl": lambda s: {"base_url": s.ctx.base_url(_UNUSED_UPSTREAM)},
    "OpenInspector": _nothing,
    "CloseInspector": _opened,
}
SIZED_RPCS: dict[str, Fields] = {
    "CountText": lambda s: {"text": s.text},
    "CountBatch": lambda s: {"texts": s.text.split("\n\n\n")},
    "Count": lambda s: _request(s.body),
    "ReadLog": lambda s: {"file": {"data": json.dumps(s.body).encode()}},
    "TruncateText": lambda s: {"text": s.text},
    "Truncate": lambda s: _fit(s, s.body),
    "Prepare, a first turn": lambda s: _fit(s, s.body) | {"conversation_id": s.world.new_name()},
    "Prepare, a later turn": _later,
    "Prepare, a later turn sent whole": lambda s: _fit(s, s.grown()),
    "Prepare, an appended turn": _append,
    "Prepare, a turn that cuts": lambda s: _continued(s, s.overgrown()),
    "RecordUsage": lambda s: {"input_tokens": s.turn().tokens},
    "ReportError": lambda s: {"turn": s.turn().revision, "text": _OVERFLOW, "status": 400},
    "Pin": lambda s: {"text": s.world.new_name()},
    "Unpin": lambda s: {"pin": s.chat.pin("A rule.")},
    "Fork": lambda s: {"new_conversation_id": s.world.new_name()},
    "Undo": lambda s: {"conversation_id": s.cut().id},
    "Redo": lambda s: {"conversation_id": _undone(s)},
    "TracePhrase": lambda s: {"phrase": "import os"},
    "GetTurn": lambda s: {"number": -1, "with_request": True},
    "GetMarks": _nothing,
    "GetMessage": _first_output,
    "ReadBlock": _first_output,
    "ResetLearning": _nothing,
    "GetConversation": _nothing,
    "GetHistory": lambda s: {"limit": 100, "max_characters": 200},
    "ListConversations": _nothing,
    "DeleteConversation": lambda s: {"conversation_id": s.new_fork().id},
    "Offload": lambda s: {"output": (s.world.new_name() + s.text).encode()},
    "Upload": lambda s: [
        {"start": {"conversation_id": s.chat.id}},
        {"data": (s.world.new_name() + s.text).encode(), "last": True},
    ],
    "OffloadMessage": lambda s: {"message_index": _new_output(s)},
    "Grant": lambda s: {"to_conversation_id": s.world.new_name()},
    "ListContext": _nothing,
    "ReadContext": lambda s: {"id": s.world.saved},
    "TailContext": lambda s: {"id": s.world.saved},
    "GrepContext": lambda s: {"pattern": _FOUND},
    "SearchContext": lambda s: {"query": "How is a module imported?"},
    "CallTool": lambda s: {"name": "context_read", "arguments": json.dumps({"id": s.world.saved})},
    "Condense": lambda s: {"conversation_id": s.new_fork().id},
    "CondenseStateless": lambda s: _fit(s, s.body, "fit_options"),
    "WatchCondensation": lambda s: {"conversation_id": s.condensed.id},
    "WaitForCondensation": lambda s: {"conversation_id": s.condensed.id},
    "ExpandSummary": lambda s: {"conversation_id": s.condensed.id},
    "WatchConversation": lambda s: {"conversation_id": s.condensed.id, "replay_only": True},
    "AnswerPrompt": lambda s: {"name": (e := s.prompt()).name, "number": e.prompt.number},
    "CancelCondensation": lambda s: {"name": s.prompt().name},
    "RecordFile": lambda s: {"path": s.changed(), "source": "RECORD_SOURCE_READ_TOOL"},
    "AnnounceWrite": lambda s: {"path": "0.py"},
    "ReportFileChange": lambda s: {"path": s.changed()},
    "GetFileStates": _nothing,
    "WatchFiles": _nothing,
    "TakeFileSet": lambda s: {"set": "FILE_SET_RECENTLY_MODIFIED"},
    "GetFileNotice": _nothing,
    "ExportTaskMetadata": _nothing,
    "ImportTaskMetadata": lambda s: {"json": s.chat.export_task_metadata().encode()},
    "RecordEdit": _keystroke,
    "GetEditContext": lambda s: {"path": "1.py", "line": 0},
    "ExportConversation": _nothing,
    "ImportConversation": _import,
    "CollectGarbage, as a dry run": lambda s: {"max_bytes": 1, "validate_only": True},
    "Redact": lambda s: {"message_index": _new_output(s)},
    "ListTenants": _nothing,
    "CheckDatabase": _nothing,
    "BackUp": lambda s: {"path": str(s.world.folder / s.world.new_name())},
    "EraseTenant": lambda s: {"tenant": s.stored()},
    "Restore": lambda s: {"path": str(s.world.folder / s.lost())},
}


def _started(s: Scene, *, running: bool) -> str:
    s.world.run("ensure" if running else "stop")
    return ""


def _token(s: Scene) -> str:
    s.world.run("access-tokens add acme")
    return s.world.run("access-tokens list").splitlines()[-1].split()[0]


COMMANDS: dict[str, Arguments | str] = {
    "ensure": "",
    "status": "",
    "doctor": "",
    "stats": "",
    "limits": "gpt-5",
    "models list": "claude",
    "models refresh": lambda s: s.world.catalogue,
    "models reset": "",
    "classify-error": lambda s: s.world.new_file(_OVERFLOW),
    "settings path": "",
    "settings get": "",
    "settings set": "condense.keep_last 4",
    "settings reset": "condense",
    "rules list": "",
    "rules watch": "",
    "rules render": "",
    "rules disable": "AGENTS.md",
    "rules enable": "AGENTS.md",
    "rules convert, with nothing to convert": "",
    "edits record": lambda s: f"{s.changed()} --before 1.py",
    "edits show": "1.py",
    "edits clear": _edited,
    "files record": lambda s: f"first {s.changed()} read",
    "files announce": "first 0.py",
    "files take": "first recently-modified",
    "files notice": "first",
    "files watch": "first",
    "files export": "first",
    "files import": lambda s: f"{s.chat.id} {s.world.new_file(s.chat.export_task_metadata())}",
    "context list": "-c first",
    "context tail": lambda s: f"{s.world.saved} -c first",
    "conversations list": "",
    "conversations pin": lambda s: f"{s.chat.id} {s.world.new_name()}",
    "conversations unpin": lambda s: f"{s.chat.id} {s.chat.pin('A rule.')}",
    "conversations fork": lambda s: f"first {s.world.new_name()}",
    "conversations undo": lambda s: s.cut().id,
    "conversations redo": _undone,
    "conversations reset-learning": "first",
    "conversations delete": lambda s: s.new_fork().id,
    "redact": lambda s: f"{s.chat.id} {_new_output(s)}",
    "gc": "--max-size 1KB --dry-run",
    "mcp, with no input": "-c first",
    "proxy": _UNUSED_UPSTREAM,
    "run": "-- true",
    "ui": "--no-open",
    "access-tokens add": "acme",
    "access-tokens list": "",
    "access-tokens revoke": _token,
    "tenants list": "",
    "stop": lambda s: _started(s, running=True),
    "ensure, starting": lambda s: _started(s, running=False),
}
SIZED_COMMANDS: dict[str, Arguments | str] = {
    "count": lambda s: s.body_file,
    "fit": lambda s: f"{s.body_file} --window {s.world.size.budget} --max-output 1",
    "condense": lambda s: s.body_file,
    "truncate-text": lambda s: f"{s.text_file} --model {s.world.model}",
    "offload": lambda s: f"{s.text_file} -c {s.chat.id}",
    "context read": lambda s: f"{s.world.saved} -c first",
    "context grep": "import -c first",
    "context search": "import -c first",
    "conversations history": lambda s: s.chat.id,
    "inspect": lambda s: s.chat.id,
    "files states": "first",
    "export": lambda s: f"{s.chat.id} {s.world.new_name()}",
    "import": lambda s: f"{s.exported} --as {s.world.new_name()}",
    "backup": lambda s: s.world.new_name(),
    "tenants erase": lambda s: f"{s.stored()} --yes",
    "restore": lambda s: s.lost(),
}
