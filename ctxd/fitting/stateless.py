"""Fitting with no store behind it: the same planner, from an empty plan."""

from collections.abc import Callable

from msgspec.structs import replace

from ctxd.errors import InvalidArgument
from ctxd.fitting.goal import Goal
from ctxd.fitting.history import History
from ctxd.fitting.outcome import Outcome, outcome_of
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import holds, replan
from ctxd.fitting.recalling import Offer, recall
from ctxd.fitting.viewer import Viewer
from ctxd.models.budget import Budget


def fit(
    viewer: Viewer,
    goal: Goal,
    budget: Budget,
    model: str,
    offer_for: Callable[[Plan], Offer | None],
) -> Outcome:
    plain = plan = Plan()
    before = viewer.view(plain)
    if not holds(viewer, plan, goal):
        plan = replan(viewer, plan, goal)
        if plan.loses_anything and (offer := offer_for(plan)):
            _, plan = recall(viewer, plan, goal, offer, offer_for)
    outcome = outcome_of(viewer, plain, plan, before, budget, model)
    return replace(
        outcome,
        changes=[replace(each, reference="") for each in outcome.changes],
        recalled=[replace(each, reference="") for each in outcome.recalled],
    )


def requested_start(history: History, keep_last: int | None, drop_fraction: float) -> int:
    """Where the history resumes if so many messages stay, or that share after the task goes."""
    if keep_last is not None:
        if keep_last < 1:
            raise InvalidArgument("INVALID_NUMBER", "keep_last must be at least 1.")
        return max(0, len(history) - keep_last)
    if not 0 <= drop_fraction <= 1:
        raise InvalidArgument("INVALID_NUMBER", "drop_fraction must be from 0 to 1.")
    first = history.span(0).stop
    return first + int((len(history) - first) * drop_fraction)
