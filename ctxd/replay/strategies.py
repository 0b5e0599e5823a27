"""Ways to choose what a turn sends. All place cache markers, and are priced by one forecast."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ctxd.caching import forecast
from ctxd.caching.forecast import Earlier, Memory
from ctxd.caching.money import Split
from ctxd.caching.prefix import Cause, Parting, parting
from ctxd.conversations.advisers import Adviser
from ctxd.conversations.asks import TurnRequest
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Options, Target
from ctxd.conversations.turns import decide
from ctxd.errors import CannotFit
from ctxd.fitting.history import History
from ctxd.fitting.view import View
from ctxd.messages.request import Request


class Sent(NamedTuple):
    view: View
    split: Split
    is_cut: bool = False


class Product:
    """ctxd's own turn, with each transition taken but not committed."""

    def __init__(self, blank: Snapshot, advisers: Sequence[Adviser], *, economy: bool) -> None:
        self._snapshot, self._advisers, self._economy = blank, advisers, economy

    def turn(self, request: Request, options: Options) -> Sent | None:
        """None if what must stay cannot fit."""
        asked = TurnRequest(request, replace(options, economy=self._economy))
        try:
            transition = decide(self._snapshot, asked, self._advisers, local=False)
        except CannotFit:
            return None
        self._snapshot = transition.snapshot
        view, split = transition.outcome.view, transition.outlook.forecast.split
        return Sent(view, split, bool(transition.cut))


class SlidingWindow:
    """Keeps the task, and drops the oldest steps until the rest is within a budget."""

    def __init__(self) -> None:
        # The first segment after the task that is still sent.
        self._first = 1
        self._last: View | None = None
        self._memory, self._model, self._time = Memory(), "", 0.0

    def turn(self, whole: View, target: Target, history: History, now: float, budget: int) -> Sent:
        before, view = self._first, self._within(whole, target, budget)
        if not self._last or self._model != target.model:
            parted = Parting(0, Cause.MODEL if self._last else None)
        else:
            parted = parting(view, self._last)
        pause = now - self._time if self._last else 0
        outlook = forecast.outlook(
            target.markable,
            history,
            view,
            forecast.warmth(target.markable.rules, self._memory, pause, parted),
            Earlier(self._memory, tokens=0, removed=0, growth=0),
            removed=0,
            places_markers=target.places_markers,
            spellings={},
        )
        self._last, self._memory, self._model, self._time = view, outlook.memory, target.model, now
        return Sent(view, outlook.forecast.split, self._first > before)

    def _within(self, whole: View, target: Target, budget: int) -> View:
        segments = whole.segments
        if self._first == 1 and whole.tokens <= budget:
            return whole
        steps = (
            index
            for index in range(self._first, len(segments))
            if segments[index].items and segments[index].items[0].entry.message.from_model
        )
        view = whole
        for self._first in steps:
            view = View(whole.frame, target.counter, segments[:1] + segments[self._first :])
            if view.tokens <= budget:
                break
        return view
