"""File context."""

from collections.abc import Iterable
from typing import Any

from ctxd.client.calls import Call, OnConversation, call, new_request_id, streaming, unary
from ctxd.client.paths import PathLike, path_text
from ctxd.contract import enum_words
from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.v1 import file_context_pb2 as pb

STATES = {number: enum_words(pb.FileState, number) for number in pb.FileState.values()}
SOURCES = {
    "read": pb.RECORD_SOURCE_READ_TOOL,
    "write": pb.RECORD_SOURCE_WRITE_TOOL,
    "edit": pb.RECORD_SOURCE_DIFF_APPLY,
} | {enum_words(pb.RecordSource, number): number for number in pb.RecordSource.values() if number}


class FileCalls(OnConversation):
    @unary
    def record_file(
        self,
        path: PathLike,
        source: str = "read",
        *,
        content: str | bytes | None = None,
        call_id: str | None = None,
        lines: tuple[int, int | None] | None = None,
    ) -> Call[pb.FileStatus]:
        """Record that the agent has just done a "read", "write" or "edit", or another source.

        `content` is the whole file, for a daemon that cannot see it. `lines` is the first and the
        last line that were read, from 1.
        """
        if source not in SOURCES:
            raise InvalidArgument("INVALID_SOURCE", f"The source is one of {', '.join(SOURCES)}.")
        request = pb.RecordFileRequest(
            **self._place(),
            path=path_text(path),
            source=SOURCES[source],
            content=_bytes(content),
            call_id=call_id or "",
            lines=pb.LineRange(first=lines[0], last=lines[1] or 0) if lines else None,
            request_id=new_request_id(),
        )
        return call(request, pb.RecordFileResponse).then(lambda reply: reply.file)

    @unary
    def announce_write(self, path: PathLike, content: str | bytes | None = None) -> Call[None]:
        """Say that the agent is about to write a file, so that the change is not the user's."""
        request = pb.AnnounceWriteRequest(
            **self._place(), path=path_text(path), content=_bytes(content)
        )
        return call(request, pb.AnnounceWriteResponse).then(lambda _: None)

    @unary
    def report_file_change(
        self,
        path: PathLike,
        content: str | bytes | None = None,
        *,
        deleted: bool = False,
        moved_to: PathLike | None = None,
    ) -> Call[pb.FileStatus]:
        """Pass on a watcher's event, or the `content` of an unsaved buffer."""
        request = pb.ReportFileChangeRequest(**self._place(), path=path_text(path))
        if moved_to:
            request.moved_to = path_text(moved_to)
        elif deleted:
            request.deleted = True
        elif (data := _bytes(content)) is not None:
            request.content = data
        return call(request, pb.ReportFileChangeResponse).then(lambda reply: reply.file)

    @unary
    def file_states(self, *paths: PathLike) -> Call[dict[str, str]]:
        """Whether the model's copy of each file is "current", "changed", "deleted" or "evicted"."""
        return self._states(paths).then(
            lambda r: {file.path: STATES[file.state] for file in r.files}
        )

    @unary
    def files(self, *paths: PathLike) -> Call[pb.GetFileStatesResponse]:
        """The tracked files, with their states, dates and lines."""
        return self._states(paths)

    @streaming
    def watch_files(self) -> Call[pb.WatchFilesResponse]:
        """All the tracked files, and then those that change."""
        return call(pb.WatchFilesRequest(**self._place()), pb.WatchFilesResponse)

    @unary
    def take_recently_modified(self) -> Call[list[str]]:
        """The files that the user has changed since the last call."""
        return self._take(pb.FILE_SET_RECENTLY_MODIFIED)

    @unary
    def take_checkpoint_possible(self) -> Call[list[str]]:
        """The files that the agent has written since the last call."""
        return self._take(pb.FILE_SET_CHECKPOINT_POSSIBLE)

    @unary
    def file_notice(self, model: str | None = None, max_tokens: int | None = None) -> Call[str]:
        """A text for the model on what has changed since it saw it. Empty if nothing has."""
        request = pb.GetFileNoticeRequest(
            **self._place(), model=model or "", max_tokens=max_tokens or 0
        )
        return call(request, pb.GetFileNoticeResponse).then(lambda reply: reply.text)

    @unary
    def set_file_notices(self, enabled: bool = True) -> Call[None]:
        """Have `prepare` tell the model of each change once, at the end of the request."""
        request = pb.SetFileNoticesRequest(**self._place(), enabled=enabled)
        return call(request, pb.SetFileNoticesResponse).then(lambda _: None)

    @unary
    def export_task_metadata(self) -> Call[str]:
        """The text of a task_metadata.json."""
        request = pb.ExportTaskMetadataRequest(**self._place())
        return call(request, pb.ExportTaskMetadataResponse).then(lambda reply: reply.json.decode())

    @unary
    def import_task_metadata(self, text: str | bytes) -> Call[pb.ImportTaskMetadataResponse]:
        """Replace the tracked files with those of a task_metadata.json."""
        request = pb.ImportTaskMetadataRequest(**self._place(), json=_bytes(text) or b"")
        return call(request, pb.ImportTaskMetadataResponse)

    def _place(self) -> dict[str, Any]:
        return {"conversation_id": self.id, "workspace": path_text(self.workspace)}

    def _states(self, paths: Iterable[PathLike]) -> Call[pb.GetFileStatesResponse]:
        request = pb.GetFileStatesRequest(**self._place(), paths=map(path_text, paths))
        return call(request, pb.GetFileStatesResponse)

    def _take(self, which: "pb.FileSet.ValueType") -> Call[list[str]]:
        request = pb.TakeFileSetRequest(**self._place(), set=which, request_id=new_request_id())
        return call(request, pb.TakeFileSetResponse).then(lambda reply: list(reply.paths))


def _bytes(content: str | bytes | None) -> bytes | None:
    return jsonio.utf8(content) if isinstance(content, str) else content
