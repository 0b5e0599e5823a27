"""Previews: what a text too long to show is, and what stands out in it.

The start of a text decides its kind. Each kind reads the text in pieces and keeps a bounded amount,
so a stream needs no more memory than a piece.
"""

from ctxd.fitting.previews.diffs import Diff
from ctxd.fitting.previews.json_values import JsonValue
from ctxd.fitting.previews.logs import Log, PlainText, TestRun
from ctxd.fitting.previews.reader import PIECE_BYTES, Ends, Reader, ends
from ctxd.fitting.previews.search_results import SearchResults
from ctxd.messages import jsonio

__all__ = ["PREVIEW_CHARACTERS", "Previewer", "ends", "preview"]

PREVIEW_CHARACTERS = 800

# The first that recognises a text reads it.
KINDS: tuple[type[Reader], ...] = (JsonValue, Diff, TestRun, SearchResults, Log, PlainText)

# With less room than this, only the two ends are shown.
_FEWEST_CHARACTERS = 200
_LONGEST_CHARACTER = 4


def preview(text: str, characters: int = PREVIEW_CHARACTERS) -> str:
    """The text if it fits; else its shape and its exceptions, in about that many characters."""
    if len(text) <= characters or characters < _FEWEST_CHARACTERS:
        return ends(text, characters)
    previewer = Previewer(characters)
    for start in range(0, len(text), PIECE_BYTES):
        previewer.add(jsonio.utf8(text[start : start + PIECE_BYTES]))
    return previewer.preview(characters)


class Previewer:
    """Previews a stream: `add` all of it, then ask for up to `most_characters`."""

    def __init__(self, most_characters: int) -> None:
        self._end_bytes = _LONGEST_CHARACTER * (most_characters + 2)
        self._head = self._tail = b""
        self._size = 0
        self._unread = bytearray()
        self._reader: Reader | None = None

    def add(self, data: bytes) -> None:
        self._size += len(data)
        self._head += data[: self._end_bytes - len(self._head)]
        self._tail = (self._tail + data[-self._end_bytes :])[-self._end_bytes :]
        self._unread += data
        while len(self._unread) > PIECE_BYTES:
            self._read(self._unread.rfind(b"\n", PIECE_BYTES // 2, PIECE_BYTES) + 1 or PIECE_BYTES)

    def preview(self, characters: int) -> str:
        both = Ends(self._head, self._tail, self._size)
        if characters < _FEWEST_CHARACTERS or both.fit_in(characters):
            return both.text(characters)
        if self._unread:
            self._read(len(self._unread))
        assert self._reader
        shown = self._reader.show(both, characters) or both.text(characters)
        if inner := self._reader.inner:
            shown += "\n" + preview(inner, max(0, characters - len(shown) - 6))
        return shown

    def _read(self, size: int) -> None:
        piece = bytes(self._unread[:size])
        del self._unread[:size]
        if not self._reader:
            self._reader = next(kind for kind in KINDS if kind.recognises(piece))()
        self._reader.read(piece)
