"""Decides one turn: matches the request against the history, and plans. It writes nothing."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from ctxd.caching.forecast import Outlook
from ctxd.caching.money import Spending
from ctxd.conversations import chains, learning
from ctxd.conversations.advisers import Adviser, PendingTurn
from ctxd.conversations.advising import advised, goal_for_a_cut, recalled, with_pins
from ctxd.conversations.asks import Resolved, TurnRequest, erased_arrivals, resolved
from ctxd.conversations.goals import calibrated, goal_of, is_retry
from ctxd.conversations.plans import changed_reminders, inherited_plan, without_edits
from ctxd.conversations.sending import sending_of
from ctxd.conversations.signatures import without_foreign_reasoning, without_unbound_thinking
from ctxd.conversations.snapshot import LastTurn, Snapshot
from ctxd.conversations.state import Chain, Event, Learned, Setup, Turn
from ctxd.conversations.target import Target, model_name
from ctxd.conversations.transition import CutStatistic, Transition
from ctxd.conversations.warmth import economy_of, turn_outlook
from ctxd.errors import CannotFit, ResourceExhausted
from ctxd.fitting.goal import Goal
from ctxd.fitting.history import History
from ctxd.fitting.outcome import Outcome, outcome_of
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import holds, replan
from ctxd.fitting.refusal import cannot_fit
from ctxd.fitting.view import View
from ctxd.limits import MAX_MESSAGES
from ctxd.messages.credentials import without_credentials
from ctxd.messages.origin.conventions import Conventions
from ctxd.models.budget import Budget
from ctxd.tokens.calibration import Calibration


class TurnTransition(Transition, frozen=True, kw_only=True):
    outcome: Outcome
    asked: Resolved
    target: Target
    outlook: Outlook


def decide(
    snapshot: Snapshot, request: TurnRequest, advisers: Sequence[Adviser], *, local: bool
) -> TurnTransition:
    """A dry run is a transition that is not committed."""
    last = _last_view(snapshot)
    asked = resolved(snapshot, request, last)
    if arrived := erased_arrivals(snapshot, asked):
        masking = snapshot.with_properties(erased=snapshot.properties.erased.with_needles(arrived))
        return replace(decide(masking, request, advisers, local=local), before=snapshot)
    if not (asked.chained and asked.chained.link.is_left):
        with suppress(_NeedsNewChain):
            return _decided(snapshot, request, asked, last, advisers, local)
    return _decided(snapshot, request, asked.restarted(), last, advisers, local)


class _NeedsNewChain(Exception):
    """The history that the provider holds must be cut."""


def _decided(
    snapshot: Snapshot,
    request: TurnRequest,
    asked: Resolved,
    last: View | None,
    advisers: Sequence[Adviser],
    local: bool,
) -> TurnTransition:
    target = snapshot.target(asked.request.frame, asked.options)
    draft = _laid_over(snapshot, asked, target.conventions)
    setup = snapshot.properties.setup
    last_model = model_name(setup.options.model, last.frame) if setup and last else ""

    inherited, resumes = inherited_plan(snapshot, draft, asked.match)
    plan = without_edits(inherited, changed_reminders(snapshot, asked.match))
    first_new = draft.history.shared_with(snapshot.history)
    pending = PendingTurn(draft, target, plan, local, request, first_new)
    pending = with_pins(without_foreign_reasoning(pending, last_model))
    pending, advice = advised(pending, advisers)
    draft = pending.snapshot
    sent = (snapshot.last and snapshot.last.view) or last
    pending = without_unbound_thinking(pending, sent)
    if asked.going_on and pending.plan is not inherited:
        pending = replace(pending, plan=asked.going_on.with_notes_unsent(pending.plan, inherited))
    hide_before = max((each.hide_before for each in advice), default=0)
    learned, budget, goal, plan = _planned(pending, advisers, hide_before, asked.going_on)
    after_cut, economy = plan, None
    # The provider holds a chain's history whole.
    if not asked.going_on:
        economy = economy_of(draft, target, pending.plan, sent)
        if economy and plan is pending.plan and economy.may_pay():
            goal = goal_for_a_cut(pending, advisers, goal)
            plan = economy.cut(goal)
        goal, after_cut, plan = recalled(pending, advisers, goal, plan)

    viewer, cached = draft.viewer(target), sent if last_model == target.model else None
    outcome = outcome_of(viewer, inherited, plan, cached, budget, target.model)
    saved = sum(change.tokens_saved for change in outcome.changes)
    cut = None
    # A new budget may give a new plan that sends the same. There is nothing to undo then.
    if after_cut is not pending.plan and (
        outcome.changes or viewer.view(pending.plan).id != viewer.view(after_cut).id
    ):
        # A cut that an adviser asked for, or that took its summary, is a condensation.
        condenses = hide_before or (goal.summary and goal.summary == plan.summary)
        summary_tokens = viewer.note(plan.record).tokens if condenses else 0
        cut = CutStatistic("condensation" if condenses else "cut", saved, summary_tokens)

    epoch = Transition(Event.TURN, snapshot, draft, cut=cut, resumes=resumes).epoch
    outcome = calibrated(draft, outcome, learned, epoch)
    turn = replace(_turn(pending, outcome, epoch, saved), cut=bool(cut), echoed=asked.match.is_echo)
    if economy:
        turn = replace(turn, account=economy.account(outcome.view))
    planned = replace(draft, plan=plan)
    outlook = turn_outlook(snapshot, planned, target, outcome, sent, asked.match)
    turn = replace(
        turn,
        time=snapshot.clock(),
        forecast=outlook.forecast,
        memory=outlook.memory,
        sending=sending_of(asked, outcome.view, outlook.marking),
    )
    after = replace(planned, last=_as_last(snapshot, request, asked, turn, plan, outcome))
    return TurnTransition(
        Event.TURN,
        snapshot,
        after.with_properties(
            setup=_setup(request, asked, target.conventions),
            chain=asked.chained.chain if asked.chained else Chain(),
        ),
        detail=turn,
        cut=cut,
        resumes=resumes,
        request_id=request.request_id,
        writes=[each.write for each in advice if each.write],
        outcome=outcome,
        asked=asked,
        target=target,
        outlook=outlook,
        spent=Spending.of(outlook.forecast.bill),
    )


def _last_view(snapshot: Snapshot) -> View | None:
    if snapshot.last and snapshot.last.plan is snapshot.plan:
        return snapshot.last.view
    return snapshot.view() if snapshot.properties.setup else None


def _laid_over(snapshot: Snapshot, asked: Resolved, conventions: Conventions) -> Snapshot:
    """The snapshot with the request's new entries after those that it shares."""
    match, dialect = asked.match, asked.request.dialect
    if match.kept + len(match.entries) > MAX_MESSAGES:
        problem = f"A history may have {MAX_MESSAGES:,} messages. Start a new conversation."
        raise ResourceExhausted("TOO_MANY_MESSAGES", problem, limit=MAX_MESSAGES)
    if dialect is not snapshot.history.dialect:
        snapshot = snapshot.with_history(History(dialect))
    history = snapshot.history.under(conventions)
    entries, redactions = match.entries, snapshot.properties.redactions
    if redactions or snapshot.properties.erased.aliases:
        after_model = match.kept > 0 and history.entries[match.kept - 1].message.from_model
        step = max(0, history.step_of(match.kept - 1))
        entries = snapshot.tombstones.without_erased(entries, step, after_model)
        # An erased message in a new spelling gets a tombstone of its own.
        new = {entry.identity: entry.raw for entry in entries if entry.redacted}
        snapshot = snapshot.with_properties(redactions=new | redactions)
    return snapshot.with_history(history.extended(match.kept, entries, match.swaps))


def _planned(
    pending: PendingTurn,
    advisers: Sequence[Adviser],
    hide_before: int,
    chained: chains.Chained | None,
) -> tuple[Learned, Budget, Goal, Plan]:
    """What was inferred from earlier replies gives way if it would refuse a new turn.

    Otherwise one odd report would block the conversation, with no later one to correct it.
    """
    snapshot, target, plan = pending.snapshot, pending.target, pending.plan
    viewer = snapshot.viewer(target)

    def under(learned: Learned) -> tuple[Learned, Budget, Goal, Plan]:
        budget, goal = goal_of(snapshot, target, learned)
        goal = replace(goal, hide_before=hide_before) if hide_before else goal
        if holds(viewer, plan, goal):
            return learned, budget, goal, plan
        if chained and chained.can_restart:
            raise _NeedsNewChain
        if chained:
            uncut = chains.without_cut(viewer, plan, goal, chained)
            if not uncut:
                raise cannot_fit(viewer.view(plan), goal, viewer.counter.tokenizer)
            return learned, budget, goal, uncut
        goal = goal_for_a_cut(pending, advisers, goal)
        return learned, budget, goal, replan(viewer, plan, goal)

    learned = learning.learned_for(snapshot, target.model, target.options.endpoint)
    try:
        return under(learned)
    except CannotFit as refusal:
        # What the provider holds is known only from its reports, so those do not give way.
        if chained or (target.frame.continues and learned.calibration.anchored):
            raise chains.cannot_cut(chained, refusal) from None
        if is_retry(snapshot) or not (learned.unexplained or learned.calibration.anchored):
            raise
    return under(replace(learned, calibration=Calibration(), unexplained=False))


def _turn(pending: PendingTurn, outcome: Outcome, epoch: int, saved: int) -> Turn:
    return Turn(
        model=outcome.model,
        endpoint=pending.target.options.endpoint,
        counted=outcome.view.tokens,
        tokens=outcome.tokens,
        doubt=outcome.view.doubt,
        tokens_before=outcome.tokens_before,
        budget=outcome.budget.tokens,
        window=pending.target.budget.window,
        is_guess=pending.target.budget.is_guess,
        tokens_saved=saved,
        meter=outcome.meter,
        epoch=epoch,
        user_turns=len(pending.snapshot.history.turns),
        view_id=outcome.view.id,
        view_length=len(outcome.view.items),
    )


def _as_last(
    snapshot: Snapshot,
    given: TurnRequest,
    asked: Resolved,
    turn: Turn,
    plan: Plan,
    outcome: Outcome,
) -> LastTurn:
    request = asked.request
    if (
        given.request_id
        and not (given.since or asked.chained)
        and request.is_list
        and not request.dialect.is_typed
    ):
        return LastTurn(turn, plan, outcome.view, request, given.request_id)
    return replace(snapshot.last or LastTurn(turn), turn=turn, plan=plan, view=outcome.view)


def _setup(given: TurnRequest, asked: Resolved, conventions: Conventions) -> Setup:
    request = asked.request
    leading = tuple(entry.raw for entry in request.frame.leading)
    fields = request.fields if given.stores_credentials else without_credentials(request.fields)
    return Setup(request.dialect.name, fields, leading, asked.options, conventions)
