"""How other features have a say in a turn: they get a snapshot, and answer with data."""

from collections.abc import Callable, Set

from msgspec import Struct

from ctxd.conversations.asks import TurnRequest
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Pin
from ctxd.conversations.target import Target
from ctxd.conversations.transition import Write
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Plan, Summary
from ctxd.fitting.recalling import Offer


class PendingTurn(Struct, frozen=True):
    # It has the history of the turn being decided, and the last turn's plan and state.
    snapshot: Snapshot
    target: Target
    # The plan so far.
    plan: Plan
    # Whether the caller may use the daemon's disk.
    local: bool
    request: TurnRequest
    # The first entry that the stored history does not have.
    first_new: int


class Advice(Struct, frozen=True):
    # Text to add at the end of this turn. It stays there until its step is hidden.
    notice: str = ""
    # Cut now, whatever the size: hide the steps before this entry's.
    hide_before: int = 0
    # All the conversation's pins, if they are to change.
    pins: tuple[Pin, ...] | None = None
    # Both take effect only if the turn is committed: rows to write, and the memo that mirrors them.
    write: Write | None = None
    memo: object = None


class CutAdvice(Struct, frozen=True):
    # The ids of calls whose reads no longer match their files.
    outdated: Set[str] = frozenset()
    # A summary of the present branch that is ready for use.
    summary: Summary | None = None


class Adviser:
    def before_turn(self, pending: PendingTurn) -> Advice | None:
        """Called on every turn, so it must be quick when it has nothing to say."""
        return None

    def before_cut(self, pending: PendingTurn) -> CutAdvice | None:
        return None

    def after_loss(self, pending: PendingTurn, goal: Goal) -> Offer | None:
        """What to bring back. Called once the plan fits, if it leaves anything out."""
        return None

    def chore(self, snapshot: Snapshot, target: Target) -> Callable[[], object] | None:
        """A short piece of work that a later turn would otherwise do, if there is any."""
        return None
