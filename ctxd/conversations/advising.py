"""Adds the pins to a pending turn, and what its advisers give."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.conversations import pins
from ctxd.conversations.advisers import Advice, Adviser, PendingTurn
from ctxd.conversations.goals import is_retry
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Note, Plan, end_of
from ctxd.fitting.planner import after_change
from ctxd.fitting.recalling import Offer, recall
from ctxd.messages import jsonio
from ctxd.messages.masking import masked


def with_pins(pending: PendingTurn) -> PendingTurn:
    snapshot, earlier = pending.snapshot, pending.plan
    every = snapshot.properties.pins
    if not (every or earlier.notes):
        return pending
    present = pins.pinned_entries(snapshot.history, every)
    texts = [pin for pin in every if pin.id not in present and pin.text]
    plan = pins.with_pins(earlier, snapshot.history, texts)
    if plan.notes[: len(earlier.notes)] != earlier.notes:
        plan = after_change(snapshot.viewer(pending.target), plan)
    return replace(pending, plan=plan)


def advised(pending: PendingTurn, advisers: Sequence[Adviser]) -> tuple[PendingTurn, list[Advice]]:
    """Each adviser sees the pins, notices and memos of those before it."""
    given = []
    for adviser in advisers:
        if advice := adviser.before_turn(pending):
            given.append(advice)
        if advice and advice.memo:
            pending = replace(pending, snapshot=pending.snapshot.with_memo(advice.memo))
        if advice and advice.pins is not None:
            snapshot = pending.snapshot.with_properties(pins=advice.pins)
            pending = with_pins(replace(pending, snapshot=snapshot))
        if advice and advice.notice:
            text = masked(jsonio.utf8(advice.notice), pending.snapshot.needles)
            note = Note(end_of(pending.snapshot.history), text)
            plan = replace(pending.plan, notes=(*pending.plan.notes, note))
            pending = replace(pending, plan=plan)
    return pending, given


def goal_for_a_cut(pending: PendingTurn, advisers: Sequence[Adviser], goal: Goal) -> Goal:
    for advice in filter(None, (adviser.before_cut(pending) for adviser in advisers)):
        outdated = {*goal.outdated, *advice.outdated}
        goal = replace(goal, outdated=outdated, summary=advice.summary or goal.summary)
    return goal


def recalled(
    pending: PendingTurn, advisers: Sequence[Adviser], goal: Goal, plan: Plan
) -> tuple[Goal, Plan, Plan]:
    """The goal, the plan after all cuts, and that plan with what the advisers bring back."""
    snapshot = pending.snapshot

    def offer_for(plan: Plan) -> Offer | None:
        offers = (each.after_loss(replace(pending, plan=plan), goal) for each in advisers)
        return next(filter(None, offers), None)

    is_due = plan.loses_anything and not (
        plan.newest_recall(snapshot.history) or is_retry(snapshot)
    )
    if not (is_due and (offer := offer_for(plan))):
        return goal, plan, plan
    if plan is pending.plan:
        goal = goal_for_a_cut(pending, advisers, goal)
    return goal, *recall(snapshot.viewer(pending.target), plan, goal, offer, offer_for)
