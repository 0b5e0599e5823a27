"""FileContextService."""

from collections.abc import AsyncIterator, Callable
from contextlib import closing
from typing import Protocol, TypeVar

from msgspec.structs import replace

from ctxd.caller import Caller
from ctxd.contract import enum_value, enum_words
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.transition import Transition
from ctxd.errors import InvalidArgument
from ctxd.rpc.arguments import check_not_negative, checked_id, optional_id
from ctxd.rpc.core import Core
from ctxd.rpc.wakeups import Wakeups
from ctxd.tokens.tokenizer import tokenizer_for
from ctxd.v1 import file_context_pb2 as pb
from ctxd.workspace.boundary import Workspace, workspace_of
from ctxd.workspace.files import metadata
from ctxd.workspace.files.content import MISSING, Content
from ctxd.workspace.files.draft import stored_of
from ctxd.workspace.files.model import Freshness, Read, Source
from ctxd.workspace.files.notice import is_stale, notice_of
from ctxd.workspace.files.tracker import Status, Tracker
from ctxd.workspace.files.watcher import Watcher

T = TypeVar("T")

# For changes that fire no event, and those made through another daemon.
_POLL_SECONDS = 1.0
_STATES = {state: enum_value(pb.FileState, state) for state in Freshness}
_SOURCE_NUMBERS = {source: enum_value(pb.RecordSource, source) for source in Source}
_SOURCES = {number: source for source, number in _SOURCE_NUMBERS.items()}


class _Request(Protocol):
    conversation_id: str
    workspace: str


class FileContextService:
    def __init__(self, core: Core) -> None:
        self._core, self._conversations = core, core.engine.conversations
        self._wakeups = Wakeups(core)
        self._conversations.listeners.append(lambda *name: self._wakeups.wake(name))

    def record_file(self, request: pb.RecordFileRequest, caller: Caller) -> pb.RecordFileResponse:
        if request.source not in _SOURCES:
            raise InvalidArgument("INVALID_SOURCE", "Say what happened to the file, in `source`.")
        first, last = request.lines.first or 1, request.lines.last
        if first < 1 or last < 0 or 0 < last < first:
            problem = "Lines count from 1, and the last may not come before the first."
            raise InvalidArgument("INVALID_RANGE", problem)
        call_id = optional_id(request.call_id, "call_id")
        request_id = optional_id(request.request_id, "request_id")
        read, content = Read(_SOURCES[request.source], first, last, call_id), _content(request)

        def record(tracker: Tracker) -> pb.FileStatus:
            path = tracker.name(request.path)
            tracker.record(path, read, content, request_id)
            return _status_of(tracker, path)

        return pb.RecordFileResponse(file=self._apply(request, caller, record))

    def announce_write(
        self, request: pb.AnnounceWriteRequest, caller: Caller
    ) -> pb.AnnounceWriteResponse:
        content = _content(request)
        self._apply(request, caller, lambda t: t.announce(t.workspace.name(request.path), content))
        return pb.AnnounceWriteResponse()

    def report_file_change(
        self, request: pb.ReportFileChangeRequest, caller: Caller
    ) -> pb.ReportFileChangeResponse:
        content = _content(request)

        def report(tracker: Tracker) -> pb.FileStatus:
            path = tracker.name(request.path)
            moved_to = request.moved_to and tracker.workspace.name(request.moved_to)
            # An atomic save looks like a removal to a watcher, so the disk has the last word.
            is_gone = (request.deleted or moved_to) and not tracker.disk
            tracker.report(path, MISSING if is_gone else content, moved_to)
            return _status_of(tracker, path)

        return pb.ReportFileChangeResponse(file=self._apply(request, caller, report))

    def get_file_states(
        self, request: pb.GetFileStatesRequest, caller: Caller
    ) -> pb.GetFileStatesResponse:
        def states(tracker: Tracker) -> pb.GetFileStatesResponse:
            paths = set(map(tracker.workspace.name, request.paths)) or None
            tracker.refresh(paths)
            files = map(_status, tracker.statuses(paths))
            return pb.GetFileStatesResponse(files=files, workspace=tracker.workspace.root)

        return self._apply(request, caller, states)

    async def watch_files(
        self, request: pb.WatchFilesRequest, caller: Caller
    ) -> AsyncIterator[pb.WatchFilesResponse]:
        topic = (caller.tenant, request.conversation_id)
        watcher = Watcher(lambda: self._wakeups.wake(topic))

        def look(tracker: Tracker) -> list[Status]:
            watcher.follow(tracker.workspace, tracker.draft.all())
            tracker.refresh(new_files=watcher.new_files(tracker.workspace))
            return tracker.statuses()

        known: dict[str, object] | None = None
        with closing(watcher), self._wakeups.listening(topic) as woken:
            while True:
                statuses = await self._core.run(self._apply, request, caller, look)
                now: dict[str, object] = {
                    s.path: (s.state, s.file.present, s.file.record, s.file.moved_to)
                    for s in statuses
                }
                news = [s for s in statuses if not known or known.get(s.path) != now[s.path]]
                if news or known is None:
                    yield pb.WatchFilesResponse(files=map(_status, news))
                known = now
                await self._wakeups.wait(woken, _POLL_SECONDS)

    def take_file_set(
        self, request: pb.TakeFileSetRequest, caller: Caller
    ) -> pb.TakeFileSetResponse:
        if request.set not in (pb.FILE_SET_RECENTLY_MODIFIED, pb.FILE_SET_CHECKPOINT_POSSIBLE):
            raise InvalidArgument("INVALID_SET", "Say which set to take, in `set`.")
        request_id = optional_id(request.request_id, "request_id")

        def take(tracker: Tracker) -> tuple[str, ...]:
            tracker.refresh()
            return tracker.take(enum_words(pb.FileSet, request.set), request_id)

        return pb.TakeFileSetResponse(paths=self._apply(request, caller, take))

    def get_file_notice(
        self, request: pb.GetFileNoticeRequest, caller: Caller
    ) -> pb.GetFileNoticeResponse:
        check_not_negative(request, "max_tokens")
        configuration = self._core.engine.configurations.get(caller.tenant)
        max_tokens = request.max_tokens or configuration.settings.workspace.notice_tokens

        def write(tracker: Tracker) -> pb.GetFileNoticeResponse:
            last = tracker.snapshot.last
            model = request.model or (last.turn.model if last else "")
            count = tokenizer_for(model, configuration.tokenizer_source(model)).count
            tracker.refresh()
            notice = notice_of(
                tracker, list(filter(is_stale, tracker.statuses())), max_tokens, count
            )
            paths = [status.path for status in notice.named]
            return pb.GetFileNoticeResponse(text=notice.text, tokens=notice.tokens, paths=paths)

        return self._apply(request, caller, write)

    def set_file_notices(
        self, request: pb.SetFileNoticesRequest, caller: Caller
    ) -> pb.SetFileNoticesResponse:
        def switch(tracker: Tracker) -> None:
            tracker.draft.tracking = replace(tracker.draft.tracking, notices=request.enabled)

        self._apply(request, caller, switch)
        return pb.SetFileNoticesResponse()

    def export_task_metadata(
        self, request: pb.ExportTaskMetadataRequest, caller: Caller
    ) -> pb.ExportTaskMetadataResponse:
        self._apply(request, caller, Tracker.refresh)
        log = self._apply(request, caller, lambda tracker: tracker.draft.log())
        return pb.ExportTaskMetadataResponse(json=metadata.exported(log))

    def import_task_metadata(
        self, request: pb.ImportTaskMetadataRequest, caller: Caller
    ) -> pb.ImportTaskMetadataResponse:
        log = metadata.parsed(request.json)

        def restore(tracker: Tracker) -> pb.ImportTaskMetadataResponse:
            skipped = metadata.restore(tracker, log)
            return pb.ImportTaskMetadataResponse(files=len(tracker.draft.all()), skipped=skipped)

        return self._apply(request, caller, restore)

    def _apply(self, request: _Request, caller: Caller, work: Callable[[Tracker], T]) -> T:
        id = checked_id(request.conversation_id, "conversation_id")
        workspace = workspace_of(caller, request.workspace)

        def change(snapshot: Snapshot) -> tuple[Transition | None, T]:
            # A network caller's change would steer the disk reads of the owner's next call.
            only_looks = stored_of(snapshot).tracking.on_disk and not caller.local
            if only_looks and not isinstance(request, pb.GetFileStatesRequest):
                caller.require_local("change the files of a conversation that is tracked on disk")
            tracker = Tracker(
                snapshot, Workspace() if only_looks else workspace, local=caller.local
            )
            result = work(tracker)
            return tracker.draft.transition(), result

        return self._conversations.apply(caller.tenant, id, change, create=True)


def _content(
    request: pb.RecordFileRequest | pb.AnnounceWriteRequest | pb.ReportFileChangeRequest,
) -> Content | None:
    return Content.of(request.content) if request.HasField("content") else None


def _status_of(tracker: Tracker, path: str) -> pb.FileStatus:
    return next(map(_status, tracker.statuses([path])), None) or pb.FileStatus(path=path)


def _status(status: Status) -> pb.FileStatus:
    record = status.file.record
    message = pb.FileStatus(
        path=status.path,
        state=_STATES[status.state],
        source=_SOURCE_NUMBERS[record.source],
        read_time=(record.read_date or 0) / 1000,
        edit_time=(record.edit_date or 0) / 1000,
        user_edit_time=(record.user_edit_date or 0) / 1000,
        moved_to=status.file.moved_to,
    )
    for read in status.shown:
        if read.holds and read.is_whole:
            return message
    message.lines.extend(pb.LineRange(first=r.first, last=r.last) for r in status.shown if r.holds)
    return message
