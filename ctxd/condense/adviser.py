"""Advises a turn: whether a trigger calls for a cut, and which summary a cut may use."""

from ctxd.condense import layers, plans
from ctxd.condense.plans import Shown
from ctxd.condense.stored import expected_tokens, shown_of
from ctxd.condense.triggers import has_triggers, limits_for
from ctxd.conversations.advisers import Advice, Adviser, CutAdvice, PendingTurn
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Target
from ctxd.errors import CannotFit, FailedPrecondition
from ctxd.fitting.plan import Plan, Summary

# A trigger cuts only if it frees this share of the window. Otherwise a threshold below what must
# stay would cut, and empty the prompt cache, on every turn.
_WORTH_A_CUT = 0.2


class CondenseAdviser(Adviser):
    def before_turn(self, pending: PendingTurn) -> Advice | None:
        snapshot, target, plan = pending.snapshot, pending.target, pending.plan
        if not has_triggers(target.configuration.settings.condense) or not target.budget.enforced:
            return None
        shown = shown_of(snapshot, target, plan)
        if not (before := _triggered(snapshot, target, shown)):
            return None
        ready = _ready(snapshot, target, plan)
        summary = ready if ready and ready.before <= before else None
        try:
            plans.condensed(shown, before, summary)
        except (FailedPrecondition, CannotFit):
            return None
        return Advice(hide_before=before)

    def before_cut(self, pending: PendingTurn) -> CutAdvice | None:
        return CutAdvice(summary=_ready(pending.snapshot, pending.target, pending.plan))


def _ready(snapshot: Snapshot, target: Target, plan: Plan) -> Summary | None:
    """A model's summary that reaches further than the one in the window."""
    if not target.configuration.settings.condense.summarisers:
        return None
    reach = plan.summary.before if plan.summary else 0
    layer = layers.furthest(snapshot, lambda each: each.ready and each.reach > reach)
    summary = plans.summary_of(layer)
    is_usable = summary and plans.leaves_room(shown_of(snapshot, target, plan), summary)
    return summary if is_usable else None


def _triggered(snapshot: Snapshot, target: Target, shown: Shown) -> int:
    """The entry before which a trigger hides the steps, or zero."""
    history, settings = shown.history, target.configuration.settings.condense
    tokens = expected_tokens(snapshot, target, shown.tokens, snapshot.state.epoch)
    limits = limits_for(target, len(history), tokens)
    first = shown.plan.first_shown(history)
    if 0 < limits.tokens <= tokens:
        before = plans.boundary(history, len(history) - settings.keep_last)
        freed = plans.tokens_of(shown.viewer, first, before, shown.plan)
        if before - first > 1 and freed >= _WORTH_A_CUT * shown.tokens:
            return before
    if 0 < limits.messages < plans.messages_shown(history, shown.plan):
        before = plans.boundary(history, len(history) - limits.keep_messages)
        return before if before - first > 1 else 0
    return 0
