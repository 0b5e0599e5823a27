"""Bytes that can be paged, whether they are in memory or in the store."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from ctxd.errors import NotFound
from ctxd.store import artifacts
from ctxd.store.database import Database
from ctxd.store.packing import unpack

PAGE_BYTES = 8192
MAX_PAGE_BYTES = 65_536
TAIL_LINES = 200
MAX_TAIL_LINES = 2000

_LONGEST_CHARACTER = 4
# Each read of the store is short, since a long one would hold up erasure.
_FETCH_BYTES = 4 * 2**20


class Page(NamedTuple):
    offset: int
    data: bytes

    @property
    def stop(self) -> int:
        return self.offset + len(self.data)


class Content(ABC):
    def __init__(self, id: str, size: int) -> None:
        self.id, self.size = id, size
        self.media_type = ""
        self.attachments: list[str] = []

    @abstractmethod
    def read(self, start: int, stop: int) -> bytes: ...

    @abstractmethod
    def pieces(self) -> Iterator[tuple[int, bytes]]:
        """All the bytes, each piece with the number of line ends before it."""

    def page(self, offset: int, limit: int, *, whole_start: bool = False) -> Page:
        """It ends at a character. With `whole_start` it moves back to begin at one too."""
        offset = min(offset, self.size)
        base = max(0, offset - _LONGEST_CHARACTER)
        data = self.read(base, offset + limit + _LONGEST_CHARACTER)
        start = character_at(data, offset - base).start if whole_start else offset - base
        last = character_at(data, min(start + limit, len(data)))
        return Page(base + start, data[start : last.start if last.start > start else last.stop])

    def tail(self, lines: int) -> tuple[Page, bool]:
        """The last lines, and whether the size of a page left some out."""
        base = max(0, self.size - MAX_PAGE_BYTES - _LONGEST_CHARACTER)
        data = self.read(base, self.size)
        before, *wanted = data.removesuffix(b"\n").rsplit(b"\n", lines)
        start = len(before) + 1 if len(wanted) == lines else 0
        earliest = len(data) - MAX_PAGE_BYTES
        if clipped := start < earliest:
            start = character_at(data, earliest).stop
            # Begin with a whole line, if that loses little.
            start = data.find(b"\n", start, start + 1000) + 1 or start
        return Page(base + start, data[start:]), clipped


class Held(Content):
    def __init__(self, id: str, data: bytes) -> None:
        super().__init__(id, len(data))
        self._data = data

    def read(self, start: int, stop: int) -> bytes:
        return self._data[start:stop]

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        yield 0, self._data


class Stored(Content):
    def __init__(self, database: Database, id: str, size: int, blob: int) -> None:
        super().__init__(id, size)
        self._database, self._blob = database, blob

    def read(self, start: int, stop: int) -> bytes:
        parts = []
        for chunk in self._chunks(start, stop) if start < min(stop, self.size) else ():
            if start < stop:
                data = unpack(chunk.packed)
                first = chunk.stop - len(data)
                parts.append(data[start - first : stop - first])
                start = chunk.stop
        return b"".join(parts)

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        start = 0
        while start < self.size:
            for chunk in self._chunks(start, start + _FETCH_BYTES):
                yield chunk.lines, unpack(chunk.packed)
                start = chunk.stop

    def _chunks(self, start: int, stop: int) -> list[artifacts.Chunk]:
        with self._database.reading() as connection:
            found = artifacts.chunks_over(connection, self._blob, start, stop)
        if not found:
            raise NotFound("CONTEXT_NOT_FOUND", f"{self.id} was deleted while it was being read.")
        return found


def character_at(data: bytes, position: int) -> range:
    """The UTF-8 character that a cut at the position would split; else an empty range there."""
    for start in range(position - 1, max(-1, position - _LONGEST_CHARACTER), -1):
        if data[start] >= 0xC0:
            first = data[start : start + _LONGEST_CHARACTER].decode(errors="surrogateescape")[0]
            stop = start + len(first.encode(errors="surrogateescape"))
            if stop > position:
                return range(start, stop)
    return range(position, position)


def readable(data: bytes) -> str:
    return data.decode(errors="replace")
