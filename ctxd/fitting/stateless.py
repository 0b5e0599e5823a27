"""Fitting with no store behind it: the same planner, from an empty plan."""

from msgspec.structs import replace

from ctxd.fitting.goal import Goal
from ctxd.fitting.history import History
from ctxd.fitting.outcome import Outcome, outcome_of
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import holds, replan
from ctxd.fitting.viewer import Viewer
from ctxd.models.budget import Budget


def fit(viewer: Viewer, goal: Goal, budget: Budget, model: str) -> Outcome:
    plain = plan = Plan()
    before = viewer.view(plain)
    if not holds(viewer, plan, goal):
        plan = replan(viewer, plan, goal)
    outcome = outcome_of(viewer, plain, plan, before, budget, model)
    return replace(outcome, changes=[replace(each, reference="") for each in outcome.changes])


def start_after_dropping(history: History, fraction: float) -> int:
    """Where the history resumes once that share of the messages after the task has gone."""
    first = history.span(0).stop
    return first + int((len(history) - first) * fraction)


def start_of_last(history: History, count: int) -> int:
    return max(0, len(history) - count)
