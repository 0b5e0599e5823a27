"""The history and the window side by side: what became of each message, and what it costs."""

from collections.abc import Iterator
from enum import StrEnum

from msgspec import Struct

from ctxd.conversations.pins import pinned_entries
from ctxd.conversations.snapshot import Snapshot
from ctxd.fitting.plan import Edit
from ctxd.fitting.references import history_reference, message_reference
from ctxd.messages.model import Entry
from ctxd.messages.repair import ADDED


class Standing(StrEnum):
    KEPT = "kept"
    PINNED = "pinned"
    STUBBED = "stubbed"
    HIDDEN = "hidden"
    SUMMARISED = "summarised"
    REDACTED = "redacted"
    # Written by ctxd: a pin, a notice or a repair; and the record of hidden steps.
    ADDED = "added"
    RECORD = "record"


class Inspected(Struct, frozen=True):
    id: str
    # In the host's request, or -1.
    index: int
    entry: Entry
    standing: Standing
    tokens: int
    tokens_in_window: int
    edits: dict[int, Edit]


def history_from(snapshot: Snapshot, offset: int) -> Iterator[Inspected]:
    inspector = _Inspector(snapshot)
    for index in range(offset, len(snapshot.history)):
        yield inspector.original(index)


def window_from(snapshot: Snapshot, offset: int) -> Iterator[Inspected]:
    inspector, plan = _Inspector(snapshot), snapshot.plan
    record = snapshot.viewer().note(plan.record).items[0] if plan.record else None
    for item, tokens in inspector.sent[offset:]:
        if item.source != ADDED:
            own = inspector.original(item.source)
            yield Inspected(
                own.id, own.index, item.entry, own.standing, own.tokens, tokens, own.edits
            )
        elif record and item.entry.raw == record.entry.raw:
            id = history_reference(snapshot.history.ids[plan.hidden - 1])
            yield Inspected(id, -1, item.entry, Standing.RECORD, tokens, tokens, {})
        else:
            yield Inspected("", -1, item.entry, Standing.ADDED, tokens, tokens, {})


class _Inspector:
    def __init__(self, snapshot: Snapshot) -> None:
        self._history, self._plan, self._viewer = snapshot.history, snapshot.plan, snapshot.viewer()
        self._pinned = set(pinned_entries(snapshot.history, snapshot.properties.pins).values())
        self._whole: dict[int, int] = {}
        self._sent: dict[int, int] = {}
        self.sent = snapshot.view().pieces()
        for item, tokens in self.sent:
            self._sent[item.source] = self._sent.get(item.source, 0) + tokens

    def original(self, index: int) -> Inspected:
        entry = self._history.entries[index]
        return Inspected(
            message_reference(self._history.ids[index]),
            index + len(self._viewer.frame.leading),
            entry,
            self._standing(index, entry),
            self._whole_tokens(index),
            self._sent.get(index, 0),
            self._plan.edits.get(index, {}),
        )

    def _whole_tokens(self, index: int) -> int:
        """A message is counted with its step, since a result's framing depends on the calls."""
        if index not in self._whole:
            span = self._history.span(self._history.step_of(index))
            costs = self._viewer.counter.messages([self._history.entries[i].message for i in span])
            self._whole.update((i, cost.tokens) for i, cost in zip(span, costs, strict=True))
        return self._whole[index]

    def _standing(self, index: int, entry: Entry) -> Standing:
        plan = self._plan
        if entry.redacted:
            return Standing.REDACTED
        if index in self._pinned:
            return Standing.PINNED
        if index in plan.hidden_entries(self._history) and index not in self._sent:
            return (
                Standing.SUMMARISED
                if plan.summary and index < plan.summary.before
                else Standing.HIDDEN
            )
        return Standing.STUBBED if index in plan.edits else Standing.KEPT
