"""Where a condensation stops, the guards against a useless one, and the plan that it gives.

The built-in summariser is the planner's record of hidden steps. A model's text is one section of
that record, so pins, the user's words and the files touched never depend on a model.
"""

from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from ctxd.condense.values import Layer, RunState
from ctxd.errors import FailedPrecondition
from ctxd.fitting.goal import Goal
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan, Summary
from ctxd.fitting.planner import replan
from ctxd.fitting.record.findings import focused
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.settings.condense import ALWAYS_KEPT

_MOST_OF_BUDGET = 0.25


class Shown(Struct, frozen=True, dict=True):
    """A history as it is shown now, and what any new plan for it must meet."""

    viewer: Viewer
    plan: Plan
    goal: Goal

    @property
    def history(self) -> History:
        return self.viewer.history

    @cached_property
    def tokens(self) -> int:
        return self.viewer.view(self.plan).tokens


def boundary(history: History, wanted: int) -> int:
    """The start of the step that has this entry, or of an earlier one that must stay."""
    step = history.step_of(max(0, min(wanted, len(history) - ALWAYS_KEPT)))
    return history.starts[max(0, min(step, history.newest_answered))]


def resumes_after(history: History, before: int, anchor: bytes) -> bool:
    """Whether a summary is of this history, and a step that it does not cover follows it."""
    return history.has(before - 1, anchor) and history.starts_step(before)


def checked_boundary(shown: Shown, wanted: int) -> int:
    before = boundary(shown.history, wanted)
    if before - shown.plan.first_shown(shown.history) > 1:
        return before
    if shown.plan.hidden:
        problem = "Too little is left since the last cut or summary. Condense later, or keep fewer."
        raise FailedPrecondition("RECENTLY_CONDENSED", problem)
    problem = (
        "At most one message could be summarised, since the task and the newest messages stay."
        " Condense later, or keep fewer."
    )
    raise FailedPrecondition("TOO_FEW_MESSAGES", problem)


def tokens_of(viewer: Viewer, start: int, before: int, plan: Plan) -> int:
    """Of the steps between two entries, under a plan's edits."""
    steps = range(viewer.history.step_of(start), viewer.history.step_of(before))
    return sum(viewer.segment(step, plan).tokens for step in steps)


def messages_shown(history: History, plan: Plan) -> int:
    return len(history) - plan.first_shown(history) + history.span(0).stop


def summary_of(layer: Layer | None) -> Summary | None:
    return Summary(jsonio.utf8(layer.text), layer.before) if layer else None


def leaves_room(shown: Shown, summary: Summary) -> bool:
    """A larger summary would push out the recent steps, which matter more."""
    tokens = shown.viewer.counter.tokenizer.count(jsonio.from_utf8(summary.text))
    return tokens <= _MOST_OF_BUDGET * shown.goal.budget


def too_large() -> FailedPrecondition:
    problem = "The summary is too large for the budget. Lower the summariser's max_output_tokens."
    return FailedPrecondition("SUMMARY_TOO_LARGE", problem)


def condensed(shown: Shown, before: int, summary: Summary | None, focus: str = "") -> Plan:
    """The plan that hides the steps before an entry. Raises unless it makes the window smaller."""
    goal = replace(shown.goal, hide_before=before, summary=summary)
    plan = shown.plan
    if focus and not summary:
        plan = replace(plan, ledger=focused(plan.ledger, shown.history, before, focus))
    plan = replan(shown.viewer, plan, goal)
    if summary and not (leaves_room(shown, summary) and summary.text in plan.record):
        raise too_large()
    if shown.viewer.view(plan).tokens >= shown.tokens:
        problem = (
            "A summary would be no shorter than the messages that it replaces. Condense later."
        )
        raise FailedPrecondition("WOULD_NOT_SHRINK", problem)
    return replace(plan, requested=before)


def measured(run_state: RunState, viewer: Viewer, before: int) -> RunState:
    """With the size of all that a summary up to an entry stands for."""
    history = viewer.history
    tokens = viewer.plain_tokens(range(1, history.step_of(before)))
    return run_state.noting(messages=before - history.span(0).stop, original_tokens=tokens)


def with_record(run_state: RunState, viewer: Viewer, plan: Plan) -> RunState:
    """With the plan's record as the summary, and as the text too if no model wrote one."""
    record = jsonio.well_formed(jsonio.from_utf8(plan.record))
    run_state = measured(run_state, viewer, plan.hidden)
    run_state = run_state.noting(summary_tokens=viewer.note(plan.record).tokens)
    return run_state.showing(text=run_state.content.text or record, summary=record)
