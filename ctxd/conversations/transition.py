"""A change to a conversation, as a value. Nothing has happened until it is committed."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from ctxd.caching.money import Spending
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event, State
from ctxd.store.nodes import Node
from ctxd.store.plans import PlanHeader

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Writes a feature's own rows, for the conversation with this key.
Write = Callable[["Connection", int], object]


class CutStatistic(Struct, frozen=True):
    """Says that the new plan took something out of the window, which an undo can bring back."""

    # One of the kinds that settings.proto names for statistics.
    kind: str
    tokens_saved: int = 0
    summary_tokens: int = 0


class Transition(Struct, frozen=True):
    event: Event
    before: Snapshot
    # With the new history, plan and properties. Its revision and state are derived at the commit.
    after: Snapshot
    detail: object = None
    cut: CutStatistic | None = None
    # The stored plan that the new one goes on from, if it is not simply the one before.
    resumes: PlanHeader | None = None
    request_id: str = ""
    writes: Sequence[Write] = ()
    # The nodes to store, if they are not just the history's new entries.
    nodes: Sequence[Node] | None = None
    # What it adds to the cost of the conversation, and of its tenant.
    spent: Spending | None = None

    @property
    def revision(self) -> int:
        return self.before.revision + 1

    @property
    def unchanged(self) -> int:
        """How many entries the history keeps."""
        return self.after.history.shared_with(self.before.history)

    @property
    def epoch(self) -> int:
        # Hosts drop a one-turn reminder from the last entry, which is no rewind.
        rewinds = self.unchanged < len(self.before.history) - 1
        return self.before.state.epoch + bool(self.cut or self.resumes or rewinds)

    @property
    def plan_header(self) -> PlanHeader:
        before, after = self.before, self.after
        if after.plan is before.plan:
            return before.plan_header
        parent = before.state.plan if self.cut else (self.resumes or before.plan_header).parent
        reach = min(after.plan.reach, len(after.history))
        anchor = after.history.ids[reach - 1] if reach else b""
        return PlanHeader(self.revision, parent, reach, anchor)

    @property
    def state(self) -> State:
        old, history, number = self.before.state, self.after.history, self.revision
        moved = self.unchanged < max(len(history), len(self.before.history))
        overflows = old.overflows + (self.event is Event.OVERFLOW)
        return replace(
            old,
            head=history.head,
            length=len(history),
            history_revision=number if moved else old.history_revision,
            plan=old.plan if self.after.plan is self.before.plan else number,
            turn=number if self.event is Event.TURN else old.turn,
            epoch=self.epoch,
            spending=old.spending.plus(self.spent) if self.spent else old.spending,
            overflows=0 if moved or self.event is Event.USAGE else overflows,
        )

    @property
    def snapshot(self) -> Snapshot:
        """The next revision, without what only storing it gives."""
        return replace(
            self.after, revision=self.revision, state=self.state, plan_header=self.plan_header
        )
