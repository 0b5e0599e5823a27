"""EditHistoryService."""

from operator import attrgetter

from msgspec.structs import replace

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.errors import InvalidArgument
from ctxd.rpc.arguments import check_not_negative, optional_id
from ctxd.rpc.core import Core
from ctxd.settings.workspace import WorkspaceSettings
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import edit_history_pb2 as pb
from ctxd.workspace.boundary import holds_secrets, last_part, workspace_of
from ctxd.workspace.edits.changes import Change, Position
from ctxd.workspace.edits.context import Cursor, Shown, context_of
from ctxd.workspace.edits.recorder import Owner, Recorder, Stamp

_LIMITS = ("max_edits", "max_code_length", "max_tokens")
_QUERY_CHARACTERS = 4000
# A host's clock may be ahead. Further than this, its time is in another unit.
_CLOCK_SKEW_SECONDS = 86_400


class EditHistoryService:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._recorder = Recorder(core.engine.database)

    def record_edit(self, request: pb.RecordEditRequest, caller: Caller) -> pb.RecordEditResponse:
        owner, path = _place(caller, request.workspace, request.path, required=True)
        settings = self._core.engine.configurations.get(caller.tenant).settings.workspace
        names = path, last_part(request.path)
        is_secret = any(holds_secrets(name, settings.secret_files) for name in names)
        if is_secret or not settings.edit_history.enabled:
            return pb.RecordEditResponse(recorded=False)
        stamp = self._stamp(settings, request.time, request.request_id)
        before = request.before if request.HasField("before") else None
        if request.HasField("excerpt") == (before is not None or bool(request.changes)):
            problem = "Send either `before` and `changes`, or an excerpt."
            raise InvalidArgument("INVALID_EDIT", problem)
        if request.HasField("excerpt"):
            edit = request.excerpt
            check_not_negative(edit, "line")
            self._recorder.excerpt(owner, path, edit.line, edit.old_text, edit.new_text, stamp)
        else:
            self._recorder.change(owner, path, before, list(map(_change, request.changes)), stamp)
        return pb.RecordEditResponse(recorded=True)

    def close_document(
        self, request: pb.CloseDocumentRequest, caller: Caller
    ) -> pb.CloseDocumentResponse:
        owner, path = _place(caller, request.workspace, request.path, required=True)
        settings = self._core.engine.configurations.get(caller.tenant).settings.workspace
        self._recorder.close(owner, path, self._stamp(settings))
        return pb.CloseDocumentResponse()

    def clear_edits(self, request: pb.ClearEditsRequest, caller: Caller) -> pb.ClearEditsResponse:
        owner, path = _place(caller, request.workspace, request.path)
        settings = self._core.engine.configurations.get(caller.tenant).settings.workspace
        self._recorder.clear(owner, path or None, self._stamp(settings))
        return pb.ClearEditsResponse()

    def get_edit_context(
        self, request: pb.GetEditContextRequest, caller: Caller
    ) -> pb.GetEditContextResponse:
        check_not_negative(request, "line", *_LIMITS)
        owner, path = _place(caller, request.workspace, request.path)
        configuration = self._core.engine.configurations.get(caller.tenant)
        settings = configuration.settings.workspace
        if not settings.edit_history.enabled:
            return pb.GetEditContextResponse()
        asked = {name: value for name in _LIMITS if (value := getattr(request, name))}
        if request.HasField("include_other_files"):
            asked["include_other_files"] = request.include_other_files
        line = request.line if request.HasField("line") else None
        edits, around = self._recorder.read(owner, path, line)
        if request.from_enclosing:
            edits = sorted([*self._recorder.from_enclosing(owner), *edits], key=attrgetter("time"))
        now = self._stamp(settings)
        secret = {p for p in {e.path for e in edits} if holds_secrets(p, settings.secret_files)}
        context = context_of(
            [edit for edit in edits if edit.time > now.expiry and edit.path not in secret],
            Cursor(path, line, (request.query or around)[:_QUERY_CHARACTERS]),
            now.time,
            replace(settings.edit_history, **asked),
            tokenizer_for(request.model, configuration.tokenizer_source(request.model)).count,
            request.diffs,
        )
        return pb.GetEditContextResponse(
            markdown=context.markdown, tokens=context.tokens, edits=map(_described, context.edits)
        )

    def _stamp(self, settings: WorkspaceSettings, time: float = 0, request_id: str = "") -> Stamp:
        now = self._core.engine.clock()
        if not 0 <= time < now + _CLOCK_SKEW_SECONDS:
            raise InvalidArgument("INVALID_TIME", "time must be in seconds since the epoch.")
        expiry = now - 60 * settings.edit_history.keep_minutes
        return Stamp(min(time, now) or now, optional_id(request_id, "request_id"), expiry)


def _place(caller: Caller, root: str, path: str, required: bool = False) -> tuple[Owner, str]:
    workspace = workspace_of(caller, root)
    return Owner(caller.tenant, workspace.root), workspace.name(path) if path or required else ""


def _change(change: pb.TextChange) -> Change:
    if not change.HasField("range"):
        return Change(change.text)
    start, end = (Position(p.line, p.character) for p in (change.range.start, change.range.end))
    return Change(change.text, (start, end))


def _described(shown: Shown) -> pb.DescribedEdit:
    return pb.DescribedEdit(
        path=shown.edit.path,
        line=shown.edit.line,
        kind=enum_value(pb.EditKind, shown.description.kind),
        old_text=shown.edit.before.text,
        new_text=shown.edit.after.text,
        time=shown.edit.time,
        description=shown.description.words,
        relative_time=shown.relative_time,
        score=shown.score,
        language=shown.language,
        diff=shown.diff,
    )
