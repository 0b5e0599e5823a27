"""Tries a cut that is near, so that the real one finds most of its text read and counted."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec import Struct

from ctxd.conversations.advisers import Adviser
from ctxd.conversations.goals import goal_of
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Target
from ctxd.errors import CannotFit
from ctxd.fitting.planner import replan

# The share of the budget from which a cut is near.
_NEAR = 0.85


class _Rehearsed(Struct):
    epoch: int | None = None


def is_cut_near(snapshot: Snapshot) -> bool:
    last = snapshot.last
    return bool(last and last.turn.tokens > _NEAR * last.turn.budget)


class RehearsalAdviser(Adviser):
    def chore(self, snapshot: Snapshot, target: Target) -> Callable[[], object] | None:
        # A cut that has just left the window nearly full has read all that this one would.
        if not (is_cut_near(snapshot) and snapshot.plan.length < len(snapshot.history)):
            return None
        is_done = snapshot.memo(_Rehearsed, _Rehearsed).epoch == snapshot.state.epoch
        return None if is_done else partial(_rehearse, snapshot, target)


def _rehearse(snapshot: Snapshot, target: Target) -> None:
    """Its plan is dropped, so no turn is decided otherwise for it."""
    snapshot.memo(_Rehearsed, _Rehearsed).epoch = snapshot.state.epoch
    viewer = snapshot.viewer(target)
    trial = viewer.copied()
    with suppress(CannotFit):
        replan(trial, snapshot.plan, goal_of(snapshot, target)[1], by_choice=True)
    viewer.readings = trial.readings
