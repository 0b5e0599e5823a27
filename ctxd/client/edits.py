"""Edit history."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxd.client.calls import Call, call, new_request_id, unary
from ctxd.client.paths import PathLike, path_text, root_text
from ctxd.errors import InvalidArgument
from ctxd.messages.jsonio import well_formed
from ctxd.v1 import edit_history_pb2 as pb


class EditHistoryCalls:
    @unary
    def record_edit(
        self,
        path: PathLike,
        changes: Iterable[Mapping[str, Any]] = (),
        *,
        before: str | None = None,
        after: str | None = None,
        workspace: PathLike | None = None,
        time: float | None = None,
    ) -> Call[bool]:
        """Record LSP's `contentChanges`, or the whole text `after` a change.

        `before`, the whole text until now, is needed once for each document; alone, it opens it.
        The result is False if the file is left out, as those that usually hold secrets are.
        Make the calls in the order of the changes, each after the last has ended.
        """
        request = _request(path, workspace, time)
        request.changes.extend(map(_change, changes))
        if before is not None:
            request.before = well_formed(before)
        if after is not None:
            request.changes.add(text=well_formed(after))
        return call(request, pb.RecordEditResponse).then(lambda reply: reply.recorded)

    @unary
    def record_excerpt(
        self,
        path: PathLike,
        old_text: str,
        new_text: str,
        line: int = 0,
        *,
        workspace: PathLike | None = None,
        time: float | None = None,
    ) -> Call[bool]:
        """Record a finished edit at a line (from 0), without the rest of its document."""
        request = _request(path, workspace, time)
        old_text, new_text = well_formed(old_text), well_formed(new_text)
        request.excerpt.CopyFrom(pb.EditExcerpt(line=line, old_text=old_text, new_text=new_text))
        return call(request, pb.RecordEditResponse).then(lambda reply: reply.recorded)

    @unary
    def close_document(self, path: PathLike, *, workspace: PathLike | None = None) -> Call[None]:
        """Forget a document's text, and keep its edits."""
        request = pb.CloseDocumentRequest(workspace=root_text(workspace), path=path_text(path))
        return call(request, pb.CloseDocumentResponse).then(lambda _: None)

    @unary
    def edit_context(
        self,
        path: PathLike | None = None,
        line: int | None = None,
        *,
        workspace: PathLike | None = None,
        query: str = "",
        model: str | None = None,
        max_edits: int | None = None,
        max_code_length: int | None = None,
        max_tokens: int | None = None,
        include_other_files: bool | None = None,
        diffs: bool = False,
        from_enclosing: bool = False,
    ) -> Call[pb.GetEditContextResponse]:
        """The edits that matter most at a cursor (its line is from 0): `.markdown` and `.edits`."""
        request = pb.GetEditContextRequest(
            workspace=root_text(workspace),
            path=path_text(path),
            line=line,
            query=well_formed(query),
            model=model or "",
            max_edits=max_edits or 0,
            max_code_length=max_code_length or 0,
            max_tokens=max_tokens or 0,
            include_other_files=include_other_files,
            diffs=diffs,
            from_enclosing=from_enclosing,
        )
        return call(request, pb.GetEditContextResponse)

    @unary
    def clear_edits(
        self, path: PathLike | None = None, *, workspace: PathLike | None = None
    ) -> Call[None]:
        """Forget the edits and the text of one file, or of all."""
        request = pb.ClearEditsRequest(workspace=root_text(workspace), path=path_text(path))
        return call(request, pb.ClearEditsResponse).then(lambda _: None)


def _request(
    path: PathLike, workspace: PathLike | None, time: float | None
) -> pb.RecordEditRequest:
    return pb.RecordEditRequest(
        workspace=root_text(workspace),
        path=path_text(path),
        time=time or 0,
        request_id=new_request_id(),
    )


def _change(change: Mapping[str, Any]) -> pb.TextChange:
    try:
        return pb.TextChange(range=change.get("range"), text=well_formed(change["text"]))
    except (AttributeError, KeyError, TypeError, ValueError):
        problem = 'A change is {"text": ..., "range": {"start": ..., "end": ...}}, as in LSP.'
        raise InvalidArgument("INVALID_EDIT", problem) from None
