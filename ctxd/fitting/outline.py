"""What a turn needs to know about the start of a history, without reading its entries.

An outline is a cache: it is stored with the fingerprint of the code that made it, and no other code
uses it. So its fields may change freely.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import overload

from blake3 import blake3
from msgspec import Struct

from ctxd.messages.dialects import Dialect
from ctxd.messages.entries import read_entry
from ctxd.messages.layout import respelled
from ctxd.messages.model import Entry
from ctxd.messages.origin.attribution import attribute_step
from ctxd.messages.origin.habits import Habits
from ctxd.messages.repair import Repair

# Gives the stored entries of these nodes, in order.
Fetch = Callable[[Sequence[bytes]], list[Entry]]

_MOST_FETCHED = 256


class Indexes(Struct):
    """Where things are in a history. Every list and dict is in ascending order of entries."""

    # Where each step starts. Step 0, the task, may be empty.
    starts: list[int]
    # The entries in which the user wrote, that open a turn, and that cite.
    spoken: list[int] = []
    turns: list[int] = []
    citing: list[int] = []
    # By call id: where it is first used, where it is left open for a later step, and answered.
    first_use: dict[str, int] = {}
    opened: dict[str, int] = {}
    closed: dict[str, int] = {}
    # The entries that hold a summary by the provider.
    compactions: list[int] = []

    def of_first(self, length: int) -> "Indexes":
        """A copy, for the first entries only."""
        lists = (self.spoken, self.turns, self.citing, self.compactions)
        spoken, turns, citing, compactions = (each[: bisect_left(each, length)] for each in lists)
        calls = [each.copy() for each in (self.first_use, self.opened, self.closed)]
        for places in calls:
            while places and next(reversed(places.values())) >= length:
                places.popitem()
        first_use, opened, closed = calls
        starts = self.starts[: max(1, bisect_left(self.starts, length))]
        return Indexes(starts, spoken, turns, citing, first_use, opened, closed, compactions)


class Totals(Struct, frozen=True):
    """What steps cost when nothing is cut."""

    # A hash of all that the counts depend on.
    basis: bytes
    # Running totals before each step and after the last: tokens, and lapsing tokens.
    sums: list[tuple[int, int]]
    repairs: dict[int, tuple[Repair, ...]]


class Outline(Struct, frozen=True):
    """Of a history's first steps."""

    dialect: str
    ids: list[bytes]
    # A hash of each entry's bytes, by which a request that holds it need not be parsed.
    spellings: list[bytes]
    indexes: Indexes
    totals: Totals
    # With these, a step that is read alone gets the origins that it had in its history.
    habits: Habits

    @property
    def reach(self) -> int:
        return len(self.ids)


def spelling_of(raw: bytes) -> bytes:
    return blake3(raw).digest(8)


class Shelf:
    """An outline's entries, which are read from the store when first needed."""

    def __init__(self, dialect: Dialect, outline: Outline, fetch: Fetch) -> None:
        self.outline, self._dialect, self._fetch = outline, dialect, fetch
        self._read: dict[int, Entry] = {}
        # The host's bytes, for entries that a request has held.
        self._raws: dict[int, bytes] = {}
        self._batch = 1
        # The entries and bytes in memory.
        self.count = self.size = 0

    def entry(self, index: int) -> Entry:
        if index not in self._read:
            self._read_around(index)
        return self._read[index]

    def read_from(self, step: int) -> None:
        """Read this step and all later ones at once."""
        for start in self.outline.indexes.starts[step : step + 1]:
            self._read_steps(start, self.outline.reach)

    def recognises(self, index: int, raw: bytes) -> bool:
        if index in self._read:
            return self._read[index].raw == raw
        if self.outline.spellings[index] != spelling_of(raw):
            return False
        self.size += len(raw) * (index not in self._raws)
        self._raws[index] = raw
        return True

    def _read_around(self, index: int) -> None:
        """Whole steps: one at first, and more at a time for a reader that keeps coming."""
        outline, starts = self.outline, self.outline.indexes.starts
        first = index - index % self._batch
        after = bisect_left(starts, first + self._batch)
        stop = starts[after] if after < len(starts) else outline.reach
        start = starts[bisect_right(starts, first) - 1]
        self._batch = min(2 * self._batch, _MOST_FETCHED)
        self._read_steps(start, stop)

    def _read_steps(self, start: int, stop: int) -> None:
        outline = self.outline
        wanted = [each for each in range(start, stop) if each not in self._read]
        for at, entry in zip(wanted, self._fetch([outline.ids[i] for i in wanted]), strict=True):
            raw = self._raws.get(at, entry.raw)
            if raw != entry.raw and not entry.redacted:
                entry = respelled(entry, read_entry(self._dialect, raw))
            self._read[at] = entry
            self.count, self.size = self.count + 1, self.size + len(entry.raw)
        starts = outline.indexes.starts
        bounds = [*starts[bisect_left(starts, start) : bisect_left(starts, stop)], stop]
        for first, end in pairwise(bounds if wanted else ()):
            step = [self._read[index] for index in range(first, end)]
            self._read.update(enumerate(attribute_step(step, first, outline.habits)[0], first))


class ShelvedEntries(Sequence[Entry]):
    """A history's entries, where those that are not held are on a shelf."""

    def __init__(self, held: list[Entry | None], shelf: Shelf) -> None:
        self._held, self._shelf = held, shelf

    def __len__(self) -> int:
        return len(self._held)

    @overload
    def __getitem__(self, index: int) -> Entry: ...

    @overload
    def __getitem__(self, index: slice) -> list[Entry]: ...

    def __getitem__(self, index: int | slice) -> Entry | list[Entry]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self._held))[index]]
        return self._held[index] or self._shelf.entry(index % len(self._held))

    def __iter__(self) -> Iterator[Entry]:
        return map(self.__getitem__, range(len(self._held)))
