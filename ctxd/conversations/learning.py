"""What a conversation learns from the provider: its counts, and its real limits."""

from msgspec import Struct
from msgspec.structs import replace

from ctxd.conversations.chains import with_reply
from ctxd.conversations.loading import stored_turn
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event, Learned, Turn, learned_key
from ctxd.conversations.target import Target
from ctxd.conversations.transition import Transition
from ctxd.fitting.goal import Goal
from ctxd.fitting.reasoning import as_foreign
from ctxd.models.budget import Budget
from ctxd.models.family import Vendor, family_of
from ctxd.models.overflow import ProviderError
from ctxd.tokens.calibration import Calibration, Observation
from ctxd.tokens.usage import Reported

MAX_OVERFLOW_RETRIES = 3
# What is left of a request that overflowed: at most, and when the error gives no figures.
_MOST_LEFT = 0.95
_LEFT_WITHOUT_FIGURES = 0.7


class UsageReport(Struct, frozen=True):
    """Also the detail of a USAGE revision."""

    turn: int
    predicted: int
    reported: int
    silently_truncated: bool


class Recovery(Struct, frozen=True):
    overflow: bool
    retry: bool
    retries_left: int


def learned_for(snapshot: Snapshot, model: str, endpoint: str) -> Learned:
    known = snapshot.properties.learned.get(learned_key(model, endpoint))
    return known or Learned(Calibration.for_model(model))


def goal_for(target: Target, learned: Learned, *, retrying: bool) -> tuple[Budget, Goal]:
    """The budget under the limits that overflows have shown, and the goal that meets it."""
    budget, calibration, ceiling = target.budget, learned.calibration, 0
    # A host that names another window knows something that those overflows did not.
    if learned.assumed_window == budget.window:
        if 0 < learned.window < budget.window:
            budget = target.budget_under(learned.window)
        ceiling = learned.ceiling if retrying or learned.unexplained else 0
        limits = (
            budget.tokens,
            int(_MOST_LEFT * learned.input_limit),
            ceiling and calibration.predict(ceiling, extends=False, new_turn=False),
        )
        budget = replace(budget, tokens=min(filter(None, limits)))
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
    usage = UsageReport(turn_id, turn.tokens, tokens, learned.calibration.is_truncated(observed))
    if turn_id <= learned.usage_turn:
        return None, usage
    if not (usage.silently_truncated or reported.may_be_sum(turn.tokens, snapshot.target().frame)):
        learned = _calibrated(learned, turn, observed)
    ceiling = learned.ceiling and max(learned.ceiling, turn.counted)
    after = _with(snapshot, turn, replace(learned, usage_turn=turn_id, ceiling=ceiling))
    after = with_reply(after, reported) if turn_id == snapshot.state.turn else after
    return Transition(Event.USAGE, snapshot, after, detail=usage), usage


def report_error(
    snapshot: Snapshot, turn_id: int, error: ProviderError
) -> tuple[Transition | None, Recovery]:
    turn_id = turn_id or snapshot.state.turn
    turn, transition = stored_turn(snapshot, turn_id), None
    if error.refuses_reasoning:
        return _without_reasoning(snapshot, turn_id)
    learned = learned_for(snapshot, turn.model, turn.endpoint)
    if error.overflow and turn_id > learned.overflow_turn:
        learned = replace(_limited(learned, turn, error), overflow_turn=turn_id)
        transition = Transition(Event.OVERFLOW, snapshot, _with(snapshot, turn, learned))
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


def _limited(learned: Learned, turn: Turn, error: ProviderError) -> Learned:
    if learned.assumed_window != turn.window:
        learned = replace(learned, window=0, input_limit=0, ceiling=0, assumed_window=turn.window)
    left = _LEFT_WITHOUT_FIGURES
    sent = error.input_tokens or (None if error.output_tokens else error.requested)
    # Claude compares the input alone, but its reply still has to fit in the same window.
    if error.limit and (error.limit_is_window or family_of(turn.model).vendor is Vendor.ANTHROPIC):
        learned = replace(learned, window=error.limit)
    elif error.limit:
        learned = replace(learned, input_limit=error.limit)
    if error.limit and sent and not error.is_lower_bound:
        observed = _observation(learned, turn, sent)
        if not learned.calibration.is_truncated(observed):
            learned = _calibrated(learned, turn, observed)
        room = error.limit - (error.output_tokens or 0)
        left = _MOST_LEFT * min(1, room / sent) if room > 0 else left
    size = 0 if error.is_lower_bound else sent or 0
    explained = error.limit and max(size, turn.tokens) + (error.output_tokens or 0) > error.limit
    return replace(learned, ceiling=max(1, int(left * turn.counted)), unexplained=not explained)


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
