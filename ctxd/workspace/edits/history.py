"""A workspace's open documents and recent edits. Replaying the same events gives the same state."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ctxd.workspace.edits.changes import NEARBY_LINES, Splice
from ctxd.workspace.text import difference

EDITS_PER_FILE = 10
EDITS_IN_ALL = 50
OPEN_DOCUMENTS = 200
# After a pause this long, typing in the same place is a new edit.
PAUSE_SECONDS = 60
# An edit keeps this many characters of each side, and is not extended once it has lost any.
_KEPT_CHARACTERS = 16_384
_REMEMBERED_REQUESTS = 16


class Lines(Struct, frozen=True, array_like=True):
    count: int
    text: str

    @classmethod
    def of(cls, lines: list[str]) -> "Lines":
        return cls(len(lines), "\n".join(lines)[:_KEPT_CHARACTERS])

    @property
    def is_whole(self) -> bool:
        return len(self.text) < _KEPT_CHARACTERS

    def split(self) -> list[str]:
        return self.text.split("\n") if self.count else []


class RecentEdit(Struct, frozen=True, array_like=True):
    path: str
    # From 0, in the document as it is now.
    line: int
    before: Lines
    after: Lines
    time: float
    is_format: bool


class DocumentEvent(Struct, frozen=True, array_like=True):
    """Changes to an open document."""

    path: str
    splices: list[Splice]
    time: float
    request_id: str


class Recent(Struct):
    """All of a history but its documents' text."""

    # Oldest first.
    edits: list[RecentEdit] = []
    requests: list[str] = []
    # The open documents, least recently changed first.
    paths: list[str] = []
    # Whether the last edit still stands in its document as it was made.
    can_extend: bool = False


class EditHistory:
    def __init__(self, recent: Recent, documents: dict[str, list[str]]) -> None:
        self.recent = recent
        self.documents = documents
        # Documents that differ from their stored text, or were closed.
        self.unsaved: set[str] = set()

    def open(self, path: str, lines: list[str]) -> None:
        self.close(path)
        self.documents[path] = lines
        self.recent.paths.append(path)
        for oldest in self.recent.paths[:-OPEN_DOCUMENTS]:
            self.close(oldest)

    def close(self, path: str) -> None:
        self.unsaved.add(path)
        if self.documents.pop(path, None) is not None:
            self.recent.paths.remove(path)
        if self.recent.edits and self.recent.edits[-1].path == path:
            self.recent.can_extend = False

    def apply(self, event: DocumentEvent) -> None:
        self.unsaved.add(event.path)
        self.recent.paths.remove(event.path)
        self.recent.paths.append(event.path)
        self.remember(event.request_id)
        for splice in event.splices:
            self._splice(event.path, splice, event.time)

    def add(self, path: str, line: int, before: list[str], after: list[str], time: float) -> None:
        """An edit that changes nothing, such as one that was undone, is none."""
        self.recent.can_extend = before != after
        if before == after:
            return
        hunk = difference(before, after)
        before, after = before[hunk.start : hunk.end], after[hunk.start : hunk.new_end]
        is_format = "".join("".join(before).split()) == "".join("".join(after).split())
        edits = self.recent.edits
        edits.append(
            RecentEdit(path, line + hunk.start, Lines.of(before), Lines.of(after), time, is_format)
        )
        in_file = [index for index, edit in enumerate(edits) if edit.path == path]
        if len(in_file) > EDITS_PER_FILE:
            del edits[in_file[0]]
        del edits[:-EDITS_IN_ALL]

    def remember(self, request_id: str) -> None:
        if request_id:
            self.recent.requests = [*self.recent.requests, request_id][-_REMEMBERED_REQUESTS:]

    def forget(self, path: str | None = None, until: float = float("inf")) -> None:
        """Drop the edits of one file or of all, up to a time."""
        edits = self.recent.edits
        kept = [edit for edit in edits if edit.time > until or path not in (None, edit.path)]
        self.recent.can_extend &= kept[-1:] == edits[-1:]
        self.recent.edits = kept

    def _splice(self, path: str, splice: Splice, time: float) -> None:
        lines = self.documents[path]
        start, end = splice.line, splice.line + splice.removed
        before = lines[start:end]
        if self._continues(path, start, end, time):
            last = self.recent.edits.pop()
            last_end = last.line + last.after.count
            start, end = min(start, last.line), max(end, last_end)
            before = lines[start : last.line] + last.before.split() + lines[last_end:end]
        lines[splice.line : splice.line + splice.removed] = splice.lines
        growth = len(splice.lines) - splice.removed
        if growth:
            self.recent.edits = list(self._moved(path, splice.line, growth))
        self.add(path, start, before, lines[start : end + growth], time)

    def _continues(self, path: str, start: int, end: int, time: float) -> bool:
        if not (self.recent.can_extend and self.recent.edits):
            return False
        last = self.recent.edits[-1]
        distance = max(last.line - end, start - last.line - last.after.count)
        is_close = distance <= NEARBY_LINES and abs(time - last.time) < PAUSE_SECONDS
        return last.path == path and is_close and last.before.is_whole and last.after.is_whole

    def _moved(self, path: str, line: int, growth: int) -> Iterator[RecentEdit]:
        for edit in self.recent.edits:
            is_below = edit.path == path and edit.line >= line
            yield replace(edit, line=max(line, edit.line + growth)) if is_below else edit
