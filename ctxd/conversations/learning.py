"""What a conversation learns from the provider: its counts, and its real limits."""

from msgspec import Struct
from msgspec.structs import replace

from ctxd.caching.forecast import Forecast, settled
from ctxd.caching.money import Spending
from ctxd.conversations import learned_limits
from ctxd.conversations.chains import with_reply
from ctxd.conversations.loading import stored_turn
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event, Learned, Turn, learned_key
from ctxd.conversations.target import Target
from ctxd.conversations.transition import Transition
from ctxd.fitting.goal import Goal
from ctxd.fitting.reasoning import as_foreign
from ctxd.models.budget import Budget
from ctxd.models.overflow import ErrorKind, ProviderError
from ctxd.tokens.calibration import Calibration, Observation
from ctxd.tokens.usage import Reported

MAX_OVERFLOW_RETRIES = 3
# A count that is this much over the prediction, and fills this much of the budget, could cause a
# cut. It is believed only when the next count agrees with it.
_SURPRISE, _NEAR_A_CUT = 1.25, 0.6
_AGREEMENT = 0.05


class UsageReport(Struct, frozen=True):
    """Also the detail of a USAGE revision."""

    turn: int
    predicted: int
    reported: int
    silently_truncated: bool
    predicted_read: int = 0
    # Whether the provider said how much it read from the cache.
    gives_read: bool = False
    settled: Forecast = Forecast()


class Recovery(Struct, frozen=True):
    overflow: bool
    retry: bool
    retries_left: int


def learned_for(snapshot: Snapshot, model: str, endpoint: str) -> Learned:
    if known := snapshot.properties.learned.get(learned_key(model, endpoint)):
        return learned_limits.aged(known, snapshot.clock(), snapshot.history.newest_step)
    return Learned(Calibration.for_model(model))


def reset(snapshot: Snapshot) -> tuple[Transition | None, bool]:
    if not snapshot.properties.learned:
        return None, False
    return Transition(Event.LEARNING_RESET, snapshot, snapshot.with_properties(learned={})), True


def goal_for(target: Target, learned: Learned, *, retrying: bool) -> tuple[Budget, Goal]:
    """The budget under the limits that overflows have shown, and the goal that meets it."""
    calibration = learned.calibration
    budget, ceiling = learned_limits.budget_for(target, learned, retrying=retrying)
    goal = target.goal(budget, stored=True)
    allowance = calibration.allowance(goal.budget)
    if ceiling and budget.enforced:
        allowance = min(allowance, ceiling)
    return budget, replace(goal, allowance=allowance, cautious=not calibration.anchored)


def predict(learned: Learned, counted: int, epoch: int, user_turns: int) -> int:
    extends, new_turn = epoch == learned.epoch, user_turns != learned.user_turns
    return learned.calibration.predict(counted, extends=extends, new_turn=new_turn)


def record_usage(
    snapshot: Snapshot, turn_id: int, reported: Reported
) -> tuple[Transition | None, UsageReport]:
    """A report for a turn that is no newer than the last one reported teaches nothing."""
    turn_id = turn_id or snapshot.state.turn
    turn = stored_turn(snapshot, turn_id)
    learned = learned_for(snapshot, turn.model, turn.endpoint)
    tokens = reported.nearest(turn.tokens)
    observed = _observation(learned, turn, tokens)
    frame, prices = snapshot.target().frame, snapshot.configuration().prices(turn.model)
    usage = UsageReport(
        turn_id,
        turn.tokens,
        tokens,
        learned.calibration.is_truncated(observed),
        turn.forecast.split.read,
        reported.cache.read is not None,
        settled(prices, turn.forecast, tokens, reported.cache),
    )
    if turn_id <= learned.usage_turn:
        return None, usage
    if not (usage.silently_truncated or reported.may_be_sum(turn.tokens, frame)):
        # Only a count can show how much the provider holds.
        shows_held = frame.continues and not learned.calibration.anchored and tokens <= turn.window
        is_believed = shows_held or _is_plausible(learned, turn, tokens)
        if is_believed or turn.is_guess:
            learned = learned_limits.after_acceptance(learned, turn, tokens)
        if is_believed:
            learned = _calibrated(learned, turn, observed)
        learned = replace(learned, doubted=None if is_believed else (turn.tokens, tokens))
    after = _with(snapshot, turn, replace(learned, usage_turn=turn_id, settled=usage.settled))
    after = with_reply(after, reported) if turn_id == snapshot.state.turn else after
    spent = Spending.of(usage.settled.bill).plus(_counted(learned, turn_id, turn), -1)
    return Transition(Event.USAGE, snapshot, after, detail=usage, spent=spent), usage


def report_error(
    snapshot: Snapshot, turn_id: int, error: ProviderError
) -> tuple[Transition | None, Recovery]:
    turn_id = turn_id or snapshot.state.turn
    turn = stored_turn(snapshot, turn_id)
    transition, recovery = _recovered(snapshot, turn_id, turn, error)
    learned = learned_for(snapshot, turn.model, turn.endpoint)
    is_settled = turn_id <= max(learned.usage_turn, learned.failed_turn, learned.overflow_turn)
    if is_settled or error.kind is ErrorKind.OUTPUT_CUT or turn_id == learned.markers_refused:
        return transition, recovery
    transition = transition or Transition(Event.FAILED, snapshot, snapshot)
    failed = replace(learned_for(transition.after, turn.model, turn.endpoint), failed_turn=turn_id)
    after, refund = _with(transition.after, turn, failed), _refund(learned, turn_id, turn)
    return replace(transition, after=after, spent=refund), recovery


def _recovered(
    snapshot: Snapshot, turn_id: int, turn: Turn, error: ProviderError
) -> tuple[Transition | None, Recovery]:
    transition = None
    if error.refuses_reasoning:
        return _without_reasoning(snapshot, turn_id)
    learned = learned_for(snapshot, turn.model, turn.endpoint)
    if error.refuses_markers and turn.forecast.placed:
        return _without_markers(snapshot, turn_id, turn, learned)
    if error.overflow and turn_id > learned.overflow_turn:
        now, step = snapshot.clock(), snapshot.history.newest_step
        observed = _observation(learned, turn, learned_limits.size_in(error))
        is_far_smaller = observed.reported and learned.calibration.is_truncated(observed)
        if is_far_smaller and (error.limit or 0) < learned.accepted:
            # The figures are of another request, such as one that a gateway makes to embed this.
            error = ProviderError(error.kind)
        learned = learned_limits.after_overflow(learned, turn, error, now, step)
        if error.limit and observed.reported and not is_far_smaller:
            learned = _calibrated(learned, turn, observed)
        refund = _refund(learned, turn_id, turn)
        after = _with(snapshot, turn, replace(learned, overflow_turn=turn_id))
        transition = Transition(Event.OVERFLOW, snapshot, after, spent=refund)
    left = MAX_OVERFLOW_RETRIES - (transition or snapshot).state.overflows
    output_fills_it = bool(error.limit and (error.output_tokens or 0) >= error.limit)
    retry = error.overflow and left >= 0 and not output_fills_it
    return transition, Recovery(error.overflow, retry, max(0, left))


def _without_reasoning(snapshot: Snapshot, turn_id: int) -> tuple[Transition | None, Recovery]:
    """A retry helps once: if the turn had reasoning that the next will not have."""
    left = max(0, MAX_OVERFLOW_RETRIES - snapshot.state.overflows)
    plan = as_foreign(snapshot.plan, snapshot.history)
    if plan == snapshot.plan:
        return None, Recovery(False, snapshot.state.plan > turn_id, left)
    viewer = snapshot.viewer()
    if snapshot.target().frame.held or viewer.view(snapshot.plan).id == viewer.view(plan).id:
        return None, Recovery(False, False, left)
    after, resumes = replace(snapshot, plan=plan), snapshot.plan_header
    return Transition(Event.REASONING_REFUSED, snapshot, after, resumes=resumes), Recovery(
        False, True, left
    )


def _without_markers(
    snapshot: Snapshot, turn_id: int, turn: Turn, learned: Learned
) -> tuple[Transition | None, Recovery]:
    recovery = Recovery(False, True, max(0, MAX_OVERFLOW_RETRIES - snapshot.state.overflows))
    if learned.markers_refused:
        return None, recovery
    after = _with(snapshot, turn, replace(learned, markers_refused=turn_id))
    refund = _refund(learned, turn_id, turn)
    return Transition(Event.MARKERS_REFUSED, snapshot, after, spent=refund), recovery


def _refund(learned: Learned, turn_id: int, turn: Turn) -> Spending:
    """A request that is refused costs nothing."""
    return Spending().plus(_counted(learned, turn_id, turn), -1)


def forecast_of(learned: Learned, turn_id: int, turn: Turn) -> Forecast:
    """By the provider's figures, if those are in."""
    return (turn_id == learned.usage_turn and learned.settled) or turn.forecast


def _counted(learned: Learned, turn_id: int, turn: Turn) -> Spending:
    """What the totals hold for a turn."""
    refused = (learned.overflow_turn, learned.markers_refused, learned.failed_turn)
    if not turn.time or turn_id in refused:
        return Spending()
    return Spending.of(forecast_of(learned, turn_id, turn).bill)


def _is_plausible(learned: Learned, turn: Turn, tokens: int) -> bool:
    if tokens <= max(_SURPRISE * turn.tokens, _NEAR_A_CUT * turn.budget):
        return True
    if not learned.doubted or (tokens > turn.window and not turn.is_guess):
        return False
    # Text that ctxd cannot see adds the same to each count, and another tokenizer multiplies it.
    predicted, counted = learned.doubted
    expected = (turn.tokens + counted - predicted, turn.tokens * counted / max(1, predicted))
    return min(expected) * (1 - _AGREEMENT) <= tokens <= max(expected) * (1 + _AGREEMENT)


def _observation(learned: Learned, turn: Turn, reported: int) -> Observation:
    extends = learned.calibration.anchored and turn.epoch == learned.epoch
    new_turn = turn.user_turns != learned.user_turns
    return Observation(turn.counted, reported, extends, new_turn, turn.doubt)


def _calibrated(learned: Learned, turn: Turn, observed: Observation) -> Learned:
    calibration = learned.calibration.learn(observed)
    return replace(learned, calibration=calibration, epoch=turn.epoch, user_turns=turn.user_turns)


def _with(snapshot: Snapshot, turn: Turn, learned: Learned) -> Snapshot:
    every = snapshot.properties.learned | {learned_key(turn.model, turn.endpoint): learned}
    return snapshot.with_properties(learned=every)
