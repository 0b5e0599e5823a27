"""The limits that a provider's overflow errors have shown, and how far each is trusted.

An error may be wrong, and a server may be given a larger window. So no limit lasts: one that the
error states lapses after a day, and one that ctxd had to infer doubles until a request fails again.
"""

from math import ceil

from msgspec.structs import replace

from ctxd.conversations.state import Learned, Turn
from ctxd.conversations.target import Target
from ctxd.models.budget import Budget
from ctxd.models.family import Vendor, family_of
from ctxd.models.names import is_local_ollama, spelling_of
from ctxd.models.overflow import ProviderError

# What is left of a request that overflowed: at most, and when the error gives no figures.
_MOST_LEFT = 0.95
_LEFT_WITHOUT_FIGURES = 0.7
# An error with no figures, for a request under this share of a known budget, has to come twice.
_PLAUSIBLE_SHARE = 0.1
_STATED_SECONDS = 24 * 3600
# An inferred limit doubles after so many steps or seconds. Each failure doubles the wait.
_PROBE_STEPS, _PROBE_SECONDS = 50, 3600
_MOST_DOUBLINGS = 12
# A guessed window grows to this many times the largest request that was accepted.
_ROOM_TO_GROW = 1.25


def aged(learned: Learned, now: float, step: int) -> Learned:
    """What still holds of the limits, at a time and a step of the history."""
    if not learned.ceiling:
        return learned
    seconds, steps = now - learned.limited_at, step - learned.limited_step
    if seconds > _STATED_SECONDS and (learned.window or learned.input_limit):
        learned = replace(learned, window=0, input_limit=0)
    waits = int(max(steps / _PROBE_STEPS, seconds / _PROBE_SECONDS)) >> max(0, learned.failures - 1)
    if not learned.unexplained or waits <= 0:
        return learned
    ceiling = min(learned.ceiling << min(waits, _MOST_DOUBLINGS), 2**30)
    return replace(learned, ceiling=ceiling, limited_at=now, limited_step=step)


def budget_for(target: Target, learned: Learned, *, retrying: bool) -> tuple[Budget, int]:
    """The budget, and the most that ctxd's own count may be, or zero."""
    budget = target.budget
    if budget.is_guess and learned.accepted > budget.tokens:
        # Ollama cuts a prompt without an error, so only what it has shown is trusted.
        is_silent = is_local_ollama(target.model, spelling_of(target.model).host)
        tokens = learned.accepted * (1 if is_silent else _ROOM_TO_GROW)
        window = ceil((tokens + budget.reserve) / 0.9)
        budget = replace(target.budget_under(window), is_guess=True)
    # A host that names another window knows something that those overflows did not.
    if learned.assumed_window != target.budget.window:
        return budget, 0
    own = budget.tokens
    if learned.window and (learned.window < budget.window or budget.is_guess):
        budget = target.budget_under(learned.window)
    ceiling = learned.ceiling if retrying or learned.unexplained else 0
    limits = (
        budget.tokens,
        int(_MOST_LEFT * learned.input_limit),
        ceiling and learned.calibration.predict(ceiling, extends=False, new_turn=False),
    )
    least = min(filter(None, limits))
    return replace(budget, tokens=least, is_learned=least < own), ceiling


def after_acceptance(learned: Learned, turn: Turn, tokens: int) -> Learned:
    """A request that the provider took disproves any limit below its size."""
    return replace(
        learned,
        accepted=max(learned.accepted, tokens),
        ceiling=learned.ceiling and max(learned.ceiling, turn.counted),
        window=learned.window * (learned.window >= tokens),
        input_limit=learned.input_limit * (learned.input_limit >= tokens),
    )


def after_overflow(
    learned: Learned, turn: Turn, error: ProviderError, now: float, step: int
) -> Learned:
    if learned.assumed_window != turn.window:
        learned = replace(learned, window=0, input_limit=0, failures=0, assumed_window=turn.window)
    # Claude compares the input alone, but its reply still has to fit in the same window.
    if error.limit and (error.limit_is_window or family_of(turn.model).vendor is Vendor.ANTHROPIC):
        learned = replace(learned, window=error.limit)
    elif error.limit:
        learned = replace(learned, input_limit=error.limit)
    left, sent = _LEFT_WITHOUT_FIGURES, size_in(error)
    room = (error.limit or 0) - (error.output_tokens or 0)
    if sent and room > 0:
        left = _MOST_LEFT * min(1, room / sent)
    is_explained = bool(error.limit) and max(sent, turn.tokens) > room
    is_odd = turn.tokens <= learned.accepted or (
        not turn.is_guess and turn.tokens < _PLAUSIBLE_SHARE * turn.budget
    )
    return replace(
        learned,
        ceiling=max(1, int(left * turn.counted)),
        unexplained=not is_explained and (not is_odd or learned.failures > 0),
        failures=learned.failures + (not is_explained),
        limited_at=now,
        limited_step=step,
    )


def size_in(error: ProviderError) -> int:
    """The provider's count of the request's input, or zero if the error does not give it."""
    sent = error.input_tokens or (0 if error.output_tokens else error.requested)
    return 0 if error.is_lower_bound else sent or 0
