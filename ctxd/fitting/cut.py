"""One cut: takes losses, the cheapest first, until the view fits."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from ctxd.fitting.exchanges import Place
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Edit, Edits, Loss, Plan
from ctxd.fitting.reasoning import without_any_reasoning, without_old_reasoning
from ctxd.fitting.record.hidden_steps import Hider
from ctxd.fitting.refusal import cannot_fit
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.stubs.choice import StubChooser, may_shorten
from ctxd.fitting.stubs.text import shortened
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.model import Kind, Origin, Role
from ctxd.tokens.counter import lapsed_doubt

RECENT_STEPS = 5
# Shares of the room, which is the allowance less all that can never be cut.
# A cut goes down to the low-water mark, but keeps the recent steps whole up to the high one.
_LOW_WATER = 0.5
_HIGH_WATER = 0.75
# What stays of the older steps, however large the recent ones are.
_OLD_STEPS = 0.08
_RECORD = 0.15
_OVERSIZED = 0.25
_CHARACTERS_PER_TOKEN = 3.5
_MOST_RECORD_TOKENS = 8000
# A record takes at most this share of the tokens that it stands for.
_RECORD_OF_HIDDEN = 0.08
_SMALLEST_RECORD = 50
# For the user's words in hidden steps: shares of the budget, and of what protected text leaves.
_WORDS = 1 / 3
_WORDS_OF_FREE = 0.55


def step_at(viewer: Viewer, index: int) -> int:
    return min(viewer.history.step_of(index), viewer.history.newest_answered) if index else 0


def loses_a_pin(viewer: Viewer, plan: Plan, goal: Goal) -> bool:
    hidden = plan.hidden_entries(viewer.history)
    spared = plan.spared + plan.spared_steps
    must_show = (*goal.pinned, *viewer.history.spoken[-1:])
    return any(i in plan.edits for i in goal.pinned) or any(
        i in hidden and i not in spared for i in must_show
    )


class Cut:
    def __init__(self, viewer: Viewer, plan: Plan, goal: Goal) -> None:
        self._viewer, self._history, self._goal = viewer, viewer.history, goal
        self._plan = plan
        self._reader = StepReader(self._history, goal.policy.file_tools)
        self._newest = self._history.newest_answered
        self._tail = list(range(max(1, self._newest), self._history.newest_step + 1))
        frame = viewer.counter.frame_cost
        pins = sum(viewer.note(note.text).tokens for note in plan.notes if note.pin)
        self._fixed = frame.tokens + frame.doubt + pins + self._weight(0, plan)
        # Beside a huge system prompt, a third of the budget in quotes would force a cut every turn.
        free = (goal.allowance - self._fixed) * (_WORDS_OF_FREE if goal.deep else 1)
        self._hider = Hider(
            viewer, self._reader, goal, int(min(_WORDS * goal.budget, max(free, goal.budget / 20)))
        )
        self._room = max(0, goal.allowance - self._fixed - self._hider.standing_tokens(plan))
        self._record_tokens = min(_MOST_RECORD_TOKENS, int(_RECORD * self._room))
        self._stub_chooser = StubChooser(self._reader, goal, _characters(_OVERSIZED * self._room))

    def run(self) -> Plan:
        forced = step_at(self._viewer, self._goal.hide_before)
        if forced > 1 or loses_a_pin(self._viewer, self._plan, self._goal):
            self._hide(forced)
        stages: tuple[Callable[[], None], ...] = (
            self._drop_old_reasoning,
            self._shorten_newest_step_if_it_cannot_fit,
            self._thin_and_hide,
        )
        for stage in () if self._fits() else stages:
            stage()
        for stage in (
            self._hide_while_over,
            self._shorten_what_is_left,
            self._shrink_record,
            self._shorten_earlier_user_text,
            self._shorten_user_text,
            self._give_up_headroom,
            self._drop_all_reasoning,
            self._drop_user_words,
        ):
            if self._fits():
                return self._plan
            stage()
        if not self._fits():
            raise cannot_fit(self._viewer.view(self._plan), self._goal)
        return self._plan

    def _drop_old_reasoning(self) -> None:
        recent = self._history.starts[max(0, self._newest + 1 - RECENT_STEPS)]
        self._plan = without_old_reasoning(self._viewer, self._plan, recent)

    def _shorten_newest_step_if_it_cannot_fit(self) -> None:
        def weight() -> int:
            return sum(self._weight(step, self._plan) for step in self._tail)

        if weight() > self._room - _SMALLEST_RECORD:
            limit = self._room // 2 if self._goal.deep else self._room - 2 * self._record_tokens
            self._shorten(self._tail, lambda: weight() - limit)

    def _thin_and_hide(self) -> None:
        """Stub from the newest step back until the room is used, and hide what is older.

        If nothing has to be hidden, what is left of the room takes the newest stubs back.
        """
        plan, goal, room = self._plan, self._goal, self._room
        first = plan.first_shown_step(self._history)
        if self._newest < first:
            return
        recent = range(max(first, self._newest + 1 - RECENT_STEPS), self._history.newest_step + 1)
        low, high = (_LOW_WATER * room, _HIGH_WATER * room) if goal.deep else (room, room)
        older = (self._record_tokens + _OLD_STEPS * room) * (recent.start > 1)
        weights = {step: self._weight(step, plan) for step in recent}
        whole = recent
        while (
            whole.start < self._newest and sum(weights[step] for step in whole) > high - older / 2
        ):
            whole = whole[1:]
        self._stub_chooser.keep(0)
        for step in reversed(whole):
            self._stub_chooser.keep(step)
        used = sum(weights[step] for step in whole)
        # Where the recent steps are large, the record gives way so that the cut stays deep.
        self._record_tokens = int(min(self._record_tokens, max(high - used, older / 2)))
        limit = max(low, min(max(high, used + older / 2), used + older, room))
        limit -= self._record_tokens * bool(plan.hidden)
        summarised = step_at(self._viewer, goal.summary.before) if goal.summary else 0
        thinned: dict[int, Edits] = {}
        for step in reversed(range(first, whole.start)):
            edits = self._stub_chooser.thin(step, plan.edits)
            used += self._weight(step, plan, edits)
            reserve = self._record_tokens * (not plan.hidden and step > first)
            if step < summarised or used + reserve > (room if step in recent else limit):
                self._apply(thinned.values())
                self._hide(step + 1)
                return
            thinned[step] = edits
        self._take_back(thinned, limit - used)

    def _take_back(self, thinned: dict[int, Edits], slack: float) -> None:
        """Undo stubs while there is room: the costliest losses first, and the newest of those."""
        for loss in (Loss.STUBBED, Loss.SUPERSEDED):
            for step, edits in thinned.items():
                fewer = {
                    index: kept
                    for index, own in edits.items()
                    if (kept := {at: edit for at, edit in own.items() if edit.loss is not loss})
                }
                slack += self._weight(step, self._plan, edits) - self._weight(
                    step, self._plan, fewer
                )
                if slack < 0:
                    self._apply(thinned.values())
                    return
                thinned[step] = fewer
        self._apply(thinned.values())

    def _hide_while_over(self) -> None:
        while (step := self._plan.first_shown_step(self._history)) < self._newest:
            excess = self._excess()
            if excess <= 0:
                return
            while excess > 0 and step < self._newest:
                excess -= self._weight(step, self._plan)
                step += 1
            self._hide(step)

    def _shorten_what_is_left(self) -> None:
        kept = {self._history.step_of(i) for i in self._plan.spared + self._plan.spared_steps}
        self._shorten(sorted(kept.union([0], self._tail)), self._excess)

    def _shrink_record(self) -> None:
        if self._plan.hidden:
            self._plan = self._hider.hide(self._plan, self._plan.first_shown_step(self._history), 0)

    def _shorten_earlier_user_text(self) -> None:
        """The newest step may hold several of the user's messages, and only the last must stay."""
        newest = self._history.spoken[-1:]
        self._shorten(self._tail, self._excess, lambda place: place.index not in newest)

    def _shorten_user_text(self) -> None:
        if self._goal.policy.shorten_user_text:
            steps = {0, *self._tail, *map(self._history.step_of, self._history.spoken[-1:])}
            slack = self._goal.allowance // 4 * self._goal.deep
            self._shorten(sorted(steps), lambda: self._excess() + slack, lambda _: True)

    def _give_up_headroom(self) -> None:
        self._goal = replace(self._goal, cautious=False)

    def _drop_all_reasoning(self) -> None:
        self._plan = without_any_reasoning(self._viewer, self._plan)

    def _drop_user_words(self) -> None:
        """The words are in the stored history; a refusal would help nobody."""
        step, limit = self._plan.first_shown_step(self._history), self._goal.budget
        while self._plan.hidden and limit and not self._fits():
            limit = min(limit, self._hider.standing_tokens(self._plan)) * 3 // 4
            self._plan = self._hider.hide(self._plan, step, 0, words_limit=limit)

    def _hide(self, step: int) -> None:
        step = max(step, self._plan.first_shown_step(self._history))
        if step > 1:
            share = _RECORD_OF_HIDDEN * self._viewer.plain_tokens(range(1, step))
            characters = _characters(min(self._record_tokens, max(share, 3 * _SMALLEST_RECORD)))
            self._plan = self._hider.hide(self._plan, step, characters, self._stub_chooser.shown)

    def _shorten(
        self,
        steps: list[int],
        excess: Callable[[], int],
        unprotected: Callable[[Place], bool] = lambda _: False,
    ) -> None:
        """Cap the length of every block in the steps, at the largest cap that is enough."""
        places = [p for step in steps for p in self._reader.places(step)]
        places = [place for place in places if self._can_shorten(place, unprotected(place))]
        start = self._plan
        cap = min(max((len(p.block.text) for p in places), default=0), 8 * self._goal.allowance)
        while places and (over := excess()) > 0:
            tokens = max(1, sum(self._weight(step, self._plan) for step in steps))
            cap = int(cap * min(0.85, max(0.1, 1 - over / tokens)))
            cap = cap if cap > 100 else 0
            self._plan = start
            self._apply(self._capped(place, cap) for place in places)
            if not cap:
                return

    def _can_shorten(self, place: Place, unprotected: bool) -> bool:
        block = place.block
        if block.kind is Kind.REASONING:
            return False
        if self._history.entries[place.index].message.role is Role.SYSTEM:
            return False
        if unprotected:
            return place.index not in self._goal.pinned and not block.loads
        if place.index in self._history.span(0) and block.kind is not Kind.TOOL_RESULT:
            return False
        return block.origin is not Origin.USER and may_shorten(place, self._goal)

    def _capped(self, place: Place, cap: int) -> Edits:
        block = place.block
        has_media = (block.media or block.attachments) and cap < 2000
        if len(block.text) <= cap + 150 and not has_media:
            return {}
        text = shortened(block, self._reader.reference(place), self._goal.links, cap)
        return {place.index: {place.position: Edit(Loss.SHORTENED, jsonio.utf8(text))}}

    def _apply(self, batches: Iterable[Edits]) -> None:
        edits = dict(self._plan.edits)
        for batch in batches:
            edits |= _over(edits, batch)
        self._plan = replace(self._plan, edits=edits)

    def _weight(self, step: int, plan: Plan, more: Edits | None = None) -> int:
        if more:
            own = {i: plan.edits[i] for i in self._history.span(step) if i in plan.edits}
            plan = replace(plan, edits=own | _over(own, more))
        segment, turns = self._viewer.segment(step, plan), self._history.turns
        is_past = bool(turns) and self._history.starts[step] <= turns[-1]
        lapsed = is_past * segment.lapsing
        headroom = segment.doubt - lapsed_doubt(lapsed) + is_past * segment.readable
        return segment.tokens - lapsed + headroom * self._goal.cautious

    def _excess(self) -> int:
        return (
            self._viewer.view(self._plan).size(cautious=self._goal.cautious) - self._goal.allowance
        )

    def _fits(self) -> bool:
        return self._excess() <= 0


def _over(standing: Edits, new: Edits) -> Edits:
    return {index: standing.get(index, {}) | edits for index, edits in new.items()}


def _characters(tokens: float) -> int:
    return int(tokens * _CHARACTERS_PER_TOKEN)
