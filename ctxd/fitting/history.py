"""One branch of a conversation, with the indexes that let a turn cost only what is new.

A history never changes: `extended` makes another, which shares its entries.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import compress, count, groupby
from operator import is_not
from typing import cast

from ctxd.fitting.outline import Fetch, Indexes, Outline, Shelf, ShelvedEntries, Totals, spelling_of
from ctxd.messages.dialects import Dialect
from ctxd.messages.entries import digest
from ctxd.messages.model import Entry, Kind, Role
from ctxd.messages.origin.attribution import attribute_step
from ctxd.messages.origin.conventions import Conventions
from ctxd.messages.origin.habits import Habits

_NO_CONVENTIONS = Conventions()
_NO_SWAPS: Mapping[int, Entry] = {}


class History:
    def __init__(
        self,
        dialect: Dialect,
        entries: Iterable[Entry] = (),
        conventions: Conventions = _NO_CONVENTIONS,
    ) -> None:
        self.dialect = dialect
        self.habits = Habits(conventions)
        self.shelf: Shelf | None = None
        # Each entry's node id: a hash of its parent's id and its own identity.
        self.ids: list[bytes] = []
        # Each entry's bytes, which are empty for one that is only on the shelf.
        self.raws: list[bytes] = []
        # An object for each step, which another history has too if the step is the same there.
        self.stamps: list[object] = [object()]
        self.marked: set[int] = set()
        self._size = 0
        self._adopt([], Indexes([0]))
        for entry in entries:
            self._append(entry)
        self._attribute_from(0)

    @classmethod
    def outlined(cls, dialect: Dialect, outline: Outline, fetch: Fetch) -> "History":
        """It has the outline's steps, and reads their entries only if they are asked for."""
        history = cls(dialect)
        history.shelf, history.habits = Shelf(dialect, outline, fetch), outline.habits
        history.ids, history.raws = outline.ids, [b""] * outline.reach
        history.stamps = [outline] * len(outline.indexes.starts)
        history._adopt([None] * outline.reach, outline.indexes)
        return history

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def head(self) -> bytes:
        return self.ids[-1] if self.ids else b""

    @property
    def newest_step(self) -> int:
        return len(self.starts) - 1

    @property
    def newest_answered(self) -> int:
        """The newest step, not counting a reply that the model has only begun."""
        return self.newest_step - bool(self.ids and self.entries[-1].message.from_model)

    @property
    def turn_opened(self) -> int | None:
        """The entry that opened the turn in progress. A host's reminder may be gone next time."""
        return next(
            (i for i in reversed(self.turns) if not self.entries[i].message.is_injected), None
        )

    @property
    def compaction(self) -> int | None:
        """The entry with the provider's newest summary."""
        return self._indexes.compactions[-1] if self._indexes.compactions else None

    @property
    def unread(self) -> int:
        """How many entries at its start the provider skips, since its summary stands for them."""
        if not (compaction := self.compaction):
            return 0
        return compaction if self.dialect.skips_to_summary(compaction not in self.span(0)) else 0

    @property
    def in_memory(self) -> tuple[int, int]:
        """How many entries are held, and their bytes."""
        if not (shelf := self.shelf):
            return len(self), self._size
        return max(0, len(self) - shelf.outline.reach) + shelf.count, self._size + shelf.size

    def step_of(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def starts_step(self, index: int) -> bool:
        return self.starts[self.step_of(index)] == index

    def span(self, step: int) -> range:
        stop = self.starts[step + 1] if step < self.newest_step else len(self.ids)
        return range(self.starts[step], stop)

    def has(self, index: int, node: bytes) -> bool:
        return 0 <= index < len(self.ids) and self.ids[index] == node

    def shared_with(self, other: "History") -> int:
        """How many entries at its start are the other's too."""
        length = min(len(self), len(other)) if self.dialect is other.dialect else 0
        if not length or self.ids[length - 1] == other.ids[length - 1]:
            return length
        return bisect_left(range(length), True, key=lambda i: self.ids[i] != other.ids[i])

    def changed_steps(self, stamps: Sequence[object]) -> list[int]:
        """The steps that differ from those of a history with these stamps, or that one lacks."""
        shorter, longer = sorted((len(stamps), len(self.stamps)))
        return [*compress(count(), map(is_not, stamps, self.stamps)), *range(shorter, longer)]

    def is_spelled(self, index: int, raw: bytes) -> bool:
        """Whether an entry has these bytes. It does not read the entry to tell."""
        if not self.raws[index] and self.shelf and self.shelf.recognises(index, raw):
            self.raws[index] = raw
        return self.raws[index] == raw

    def used_before(self, call_id: str, index: int) -> bool:
        return self._indexes.first_use.get(call_id, index) < index

    def left_open(self, step: int) -> dict[str, int]:
        """The calls of earlier steps that this one goes on with, and where each is."""
        if not (opened := self._indexes.opened):
            return {}
        span = self.span(step)
        return {
            call_id: opened[call_id]
            for index in span
            for block in self.entries[index].message.blocks
            for call_id in (block.call_id, block.parent_id)
            if opened.get(call_id, index) < span.start
        }

    def extended(
        self,
        kept: int,
        entries: Sequence[Entry],
        swaps: Mapping[int, Entry] = _NO_SWAPS,
        ids: Sequence[bytes] = (),
    ) -> "History":
        """Its first entries, followed by others. Stored entries come with their `ids`.

        `swaps` are kept entries in other bytes: a cache marker or a reminder has moved.
        """
        if kept == len(self) and not (entries or swaps):
            return self
        new = copy(self)
        new.ids, new.raws = self.ids[:kept], self.raws[:kept]
        new.marked = {index for index in self.marked if index < kept}
        new._size -= sum(len(entry.raw) for entry in self._held[kept:] if entry)
        new._adopt(self._held[:kept], self._indexes.of_first(kept))
        new.habits = self.habits.until(kept) if kept < len(self) else self.habits
        new.stamps = self.stamps[: len(new.starts)]
        if len(new.span(new.newest_step)) < len(self.span(new.newest_step)):
            new.stamps[-1] = object()
        swapped = sorted(index for index in swaps if index < kept)
        for index in swapped:
            new._swap(index, swaps[index])
        for step, indexes in groupby(swapped, new.step_of):
            settled = new._attributed(step)
            for index in indexes:
                new._held[index] = settled[index - new.starts[step]]
        for number, entry in enumerate(entries):
            new._append(entry, ids[number] if ids else b"")
        new._attribute_from(kept)
        return new

    def under(self, conventions: Conventions) -> "History":
        """The same entries, read by what the host now declares."""
        if conventions == self.habits.conventions:
            return self
        return History(self.dialect, (), conventions).extended(0, self.entries[:], ids=self.ids)

    def outline(self, reach: int, totals: Totals, earlier: Outline | None) -> Outline:
        """Of the steps before an entry. What an earlier outline has hashed is not hashed again."""
        earlier = earlier or (self.shelf.outline if self.shelf else None)
        known: list[bytes] = []
        if earlier:
            both = range(min(reach, earlier.reach))
            same = bisect_left(both, True, key=lambda i: self.ids[i] != earlier.ids[i])
            known = earlier.spellings[:same]
        # Bytes with a cache marker are for one request, and must be read if they come again.
        rest = (b"" if e.marked else spelling_of(e.raw) for e in self.entries[len(known) : reach])
        indexes = self._indexes.of_first(reach)
        return Outline(
            self.dialect.name,
            self.ids[:reach],
            [*known, *rest],
            indexes,
            totals,
            self.habits.until(reach),
        )

    def _adopt(self, held: list[Entry | None], indexes: Indexes) -> None:
        self._held, self._indexes = held, indexes
        self.entries = ShelvedEntries(held, self.shelf) if self.shelf else cast(list[Entry], held)
        self.starts, self.spoken, self.turns = indexes.starts, indexes.spoken, indexes.turns
        self.citing, self.closed = indexes.citing, indexes.closed

    def _attribute_from(self, first: int) -> None:
        """Settle who said what in the entries that have just joined."""
        for step in range(self.step_of(first), len(self.starts)) if first < len(self) else ():
            for index, entry in enumerate(self._attributed(step, first), self.starts[step]):
                if index >= first:
                    self._held[index] = entry
                    if entry.message.role is Role.USER and entry.message.from_user:
                        self.spoken.append(index)

    def _attributed(self, step: int, new_from: int | None = None) -> list[Entry]:
        span = self.span(step)
        entries = self.entries[span.start : span.stop]
        settled, self.habits = attribute_step(entries, span.start, self.habits, new_from)
        return settled

    def _swap(self, index: int, entry: Entry) -> None:
        old = self._held[index]
        self._size += len(entry.raw) - (len(old.raw) if old else 0)
        self._held[index], self.raws[index] = entry, entry.raw
        (self.marked.add if entry.marked else self.marked.discard)(index)
        self.stamps[self.step_of(index)] = object()

    def _append(self, entry: Entry, id: bytes = b"") -> None:
        index, message, indexes = len(self.ids), entry.message, self._indexes
        if message.from_model and not (index and self.entries[-1].message.from_model):
            self.starts.append(index)
            self.stamps.append(object())
        else:
            self.stamps[-1] = object()
        self.ids.append(id or digest(self.head, entry.identity))
        self._held.append(entry)
        self.raws.append(entry.raw)
        self._size += len(entry.raw)
        if entry.marked:
            self.marked.add(index)
        if message.opens_turn:
            self.turns.append(index)
        for block in message.blocks:
            if block.kind is Kind.TOOL_CALL:
                indexes.first_use.setdefault(block.call_id, index)
            if block.stays_open and block.call_id:
                indexes.opened.setdefault(block.call_id, index)
            elif indexes.opened and block.closes in indexes.opened:
                self.closed.setdefault(block.closes, index)
            if block.compacts and indexes.compactions[-1:] != [index]:
                indexes.compactions.append(index)
            if block.cites and message.from_model:
                self.citing.append(index)
