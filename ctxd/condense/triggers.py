"""When a conversation is condensed ahead of its budget, and when a model starts on the summary."""

from msgspec import Struct

from ctxd.conversations.target import Target
from ctxd.settings.condense import INHERIT, CondenseSettings, Trigger

# Each row: a history longer than this, the messages that it keeps, the most that it shows.
_ADAPTIVE = ((200, 15, 40), (100, 20, 50), (0, 25, 60))
# Once this share of the window is full, fewer messages are kept and shown.
_PRESSURE = 0.75
_FEWER_KEPT, _FEWER_SHOWN = 5, 10


class Limits(Struct, frozen=True):
    """A window that reaches `tokens`, or has more than `messages`, is condensed. Zero: never."""

    tokens: int = 0
    messages: int = 0
    keep_messages: int = 0


def has_triggers(settings: CondenseSettings) -> bool:
    return (
        settings.trigger is not Trigger.TOKENS
        or settings.threshold < 100
        or bool(settings.profiles)
    )


def limits_for(target: Target, history_length: int, tokens: int) -> Limits:
    settings, window = target.configuration.settings.condense, target.budget.window
    own = (settings.profiles.get(name, INHERIT) for name in (target.options.endpoint, target.model))
    threshold = next((each for each in own if each != INHERIT), settings.threshold)
    # The budget is reached before the whole window is, and the planner sees to that.
    most_tokens = window * threshold // 100 if threshold < 100 else 0
    if settings.trigger is Trigger.TOKENS:
        return Limits(most_tokens)
    if settings.trigger is Trigger.MESSAGES:
        return Limits(most_tokens, settings.max_messages, settings.keep_messages)
    _, keep, most = next((row for row in _ADAPTIVE if history_length > row[0]), _ADAPTIVE[-1])
    is_pressed = tokens >= _PRESSURE * window
    return Limits(most_tokens, most - is_pressed * _FEWER_SHOWN, keep - is_pressed * _FEWER_KEPT)
