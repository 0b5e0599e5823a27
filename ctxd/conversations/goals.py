"""A conversation's budget and counts, under all that it has learned from the provider."""

from msgspec.structs import replace

from ctxd.conversations import learning, pins
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Learned
from ctxd.conversations.target import Target
from ctxd.fitting.goal import Goal
from ctxd.fitting.outcome import Outcome, outcome_of
from ctxd.models.budget import Budget
from ctxd.tokens.accuracy import Accuracy


def goal_of(
    snapshot: Snapshot, target: Target, learned: Learned | None = None
) -> tuple[Budget, Goal]:
    learned = learned or learning.learned_for(snapshot, target.model, target.options.endpoint)
    budget, goal = learning.goal_for(target, learned, retrying=is_retry(snapshot))
    pinned = pins.pinned_entries(snapshot.history, snapshot.properties.pins)
    return budget, replace(goal, pinned=frozenset(pinned.values())) if pinned else goal


def is_retry(snapshot: Snapshot) -> bool:
    """Whether its history is the one that has just overflowed."""
    return bool(snapshot.state.overflows) and snapshot.history.head == snapshot.state.head


def present_outcome(snapshot: Snapshot) -> Outcome:
    """The window under the present plan, as a turn with nothing new would report it."""
    target, plan = snapshot.target(), snapshot.plan
    learned = learning.learned_for(snapshot, target.model, target.options.endpoint)
    budget, _ = goal_of(snapshot, target, learned)
    outcome = outcome_of(snapshot.viewer(), plan, plan, None, budget, target.model)
    return calibrated(snapshot, outcome, learned, snapshot.state.epoch)


def calibrated(snapshot: Snapshot, outcome: Outcome, learned: Learned, epoch: int) -> Outcome:
    if not learned.calibration.anchored:
        return outcome
    tokens = learning.predict(learned, outcome.tokens, epoch, len(snapshot.history.turns))
    before = tokens + outcome.tokens_before - outcome.tokens
    return replace(outcome, tokens=tokens, tokens_before=before, accuracy=Accuracy.ANCHORED)
