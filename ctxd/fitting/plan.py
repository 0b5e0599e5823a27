"""A plan says how a history is shown to the model. It is data, and is stored as MessagePack.

Positions are indexes into the history. Every field has a default, so that old plans keep opening.
"""

from enum import StrEnum

from msgspec import Struct, field
from msgspec.structs import replace

from ctxd.fitting.history import History
from ctxd.fitting.record.ledger import Ledger
from ctxd.messages.model import Message
from ctxd.messages.pairing import is_running


class Loss(StrEnum):
    OFFLOADED = "offloaded"
    SUPERSEDED = "superseded"
    STUBBED = "stubbed"
    HIDDEN = "hidden"
    SHORTENED = "shortened"
    REASONING_REMOVED = "reasoning_removed"
    RECALL_DROPPED = "recall_dropped"


class Edit(Struct, frozen=True):
    """What stands in a block's place."""

    loss: Loss
    # UTF-8, since MessagePack's strings refuse lone surrogates.
    text: bytes


# Edits by entry, then by block.
Edits = dict[int, dict[int, Edit]]


class Source(Struct, frozen=True, array_like=True):
    """Where a recalled passage came from."""

    # The file, if the passage is its text. Then `start` and `stop` count lines, and not characters.
    path: str
    # The entry and its block.
    index: int
    position: int
    start: int
    stop: int


class Note(Struct, frozen=True):
    """Text of ctxd's own in the user role. It stays where it was first sent, for the cache."""

    # The entry that it follows.
    after: int
    text: bytes
    # The pin that it shows. Other notes go when their step is hidden.
    pin: str = ""
    # Whether it is the copy of the files in play, as they stood at the end of that entry's step.
    is_copy: bool = False
    # The passages that it recalls. Such a note goes at the next cut.
    recalled: tuple[Source, ...] = ()


class Summary(Struct, frozen=True):
    """A summariser's account of the steps between the task and the entry `before`."""

    text: bytes
    before: int


class Plan(Struct, frozen=True):
    # The steps between the task and this entry are hidden. Zero: none is.
    hidden: int = 0
    ledger: Ledger = field(default=Ledger(), name="digest")
    summary: Summary | None = None
    # The message that stands for the hidden steps.
    record: bytes = b""
    # Hidden entries that stay, less their tool results; and entries whose whole hidden step stays.
    spared: tuple[int, ...] = ()
    spared_steps: tuple[int, ...] = ()
    edits: Edits = {}
    # Steps that start before this entry lose their reasoning.
    reasoning_from: int = 0
    # Steps that start before this entry count as another provider's, and lose their signatures.
    foreign: int = 0
    notes: tuple[Note, ...] = ()
    # The history's length and the budget at the last cut.
    length: int = 0
    budget: int = 0
    # Steps before this entry were hidden on request, and stay so under any budget.
    requested: int = 0
    # Steps that start before this entry lose their citations, which count places in another view.
    citations_from: int = 0
    # The starts of hidden steps: those that a cut looks at again to find the files in play, and
    # those that are spared for their worth, such as one that loaded a skill.
    landmarks: tuple[int, ...] = ()
    apart: tuple[int, ...] = ()
    # An entry in which the model's own text is shortened. It stays so only in the newest step.
    abridged: int = 0
    # Whether economy made the cut, so that it is undone if economy is switched off.
    economical: bool = False
    # Whether the host's gap takes in the task too.
    without_task: bool = False

    @property
    def is_hosts_gap(self) -> bool:
        """Whether the hidden steps are only those that the host itself has left out."""
        return bool(self.hidden) and not self.record

    @property
    def loses_anything(self) -> bool:
        return bool(self.record or self.edits or self.reasoning_from > self.foreign)

    @property
    def reach(self) -> int:
        """How many entries it makes decisions about."""
        edited = max(self.edits, default=-1) + 1
        return max(self.hidden, edited, self.reasoning_from, *(n.after + 1 for n in self.notes))

    def hidden_entries(self, history: History) -> range:
        return range(history.span(0).stop, self.hidden)

    def hides(self, index: int, history: History) -> bool:
        """Whether the step of this entry is left out."""
        spared = map(history.step_of, self.spared_steps)
        return index in self.hidden_entries(history) and history.step_of(index) not in spared

    def first_shown(self, history: History) -> int:
        """The first entry after the task and the hidden steps."""
        return self.hidden or history.span(0).stop

    def first_shown_step(self, history: History) -> int:
        return history.step_of(self.hidden) if self.hidden else 1

    def without_recall(self) -> "Plan":
        return replace(self, notes=tuple(note for note in self.notes if not note.recalled))

    def newest_recall(self, history: History) -> Note | None:
        """What was recalled for the history as it ends now."""
        note = next((note for note in reversed(self.notes) if note.recalled), None)
        return note if note and note.after >= end_of(history) else None

    def restored(self) -> "Plan":
        """With everything back that a cut took."""
        return Plan(
            reasoning_from=self.foreign,
            foreign=self.foreign,
            notes=tuple(note for note in self.notes if not (note.is_copy or note.recalled)),
            citations_from=self.citations_from,
        )

    def within(self, length: int) -> "Plan":
        """Only its decisions about the first entries, which must include all that are hidden."""
        if self.reach <= length:
            return self
        return replace(
            self,
            edits={index: edits for index, edits in self.edits.items() if index < length},
            reasoning_from=min(self.reasoning_from, length),
            foreign=min(self.foreign, length),
            abridged=self.abridged if self.abridged < length else 0,
            notes=tuple(note for note in self.notes if note.after < length),
        )


def end_of(history: History) -> int:
    """Where a note goes so as to come last, but before a reply that the host has begun."""
    span = history.span(history.newest_step)
    # A reply that paused in one of the provider's own calls must keep what came before it.
    newest = [history.entries[index].message for index in span]
    if not (history.dialect.waits_for_own_calls and is_running(newest)):
        span = history.span(history.newest_answered)
    # A host may remove its own notes next turn, so ours must not be placed by them.
    lasting = (i for i in reversed(span) if not _may_go(history.entries[i].message))
    return next(lasting, span.stop - 1)


def _may_go(message: Message) -> bool:
    return message.is_injected and not message.compacts
