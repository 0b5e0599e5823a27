"""One cut: keeps the recent steps and what is worth its place, then gives up more until it fits."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from ctxd.fitting.choice.guides import loads_a_guide
from ctxd.fitting.choice.offers import Choice, Offers
from ctxd.fitting.choice.room import Room
from ctxd.fitting.choice.selection import select
from ctxd.fitting.choice.worth import RECENT_STEPS
from ctxd.fitting.draft import CHARACTERS_PER_TOKEN, Draft
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Loss, Note, Plan
from ctxd.fitting.reasoning import without_any_reasoning, without_old_reasoning
from ctxd.fitting.record.hidden_steps import Hider
from ctxd.fitting.refusal import cannot_fit
from ctxd.fitting.shortening import Reach, is_models_own, shorten, shorten_pastes
from ctxd.fitting.stubs.choice import Stubs
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio

# An output that takes more than this share of the room gets a preview, not a stub.
_OVERSIZED = 0.25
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
        self._viewer, self._history = viewer, viewer.history
        self._draft = draft = Draft(viewer, plan, goal)
        self._newest = self._history.newest_answered
        if goal.policy.shorten_user_text:
            shorten_pastes(draft)
        frame = viewer.counter.frame_cost
        pins = sum(viewer.note(note.text).tokens for note in plan.notes if note.pin)
        fixed = frame.tokens + frame.doubt + pins + draft.weight(0)
        # Beside a huge system prompt, a third of the budget in quotes would force a cut every turn.
        free = (goal.allowance - fixed) * (_WORDS_OF_FREE if goal.deep else 1)
        words = int(min(_WORDS * goal.budget, max(free, goal.budget / 20)))
        self._hider = Hider(viewer, draft.reader, goal, words)
        self._room = Room(draft, goal.allowance - fixed - self._hider.standing_tokens(draft.plan))
        oversized = int(_OVERSIZED * self._room.scale * CHARACTERS_PER_TOKEN)
        self._stubs = Stubs(draft.reader, goal, oversized)

    def run(self, *, by_choice: bool) -> Plan:
        """`by_choice`: cut even if the request fits."""
        draft = self._draft
        self._restore_old_calls()
        earlier, forced = draft.plan, step_at(self._viewer, draft.goal.hide_before)
        if forced > 1 or loses_a_pin(self._viewer, draft.plan, draft.goal):
            self._hide(forced)
        if by_choice or not draft.fits():
            self._drop_old_reasoning()
            self._shorten_newest_step_if_it_cannot_fit()
            self._keep_the_worthiest()
        elif draft.goal.deep and draft.plan.hidden > earlier.hidden:
            self._keep_files_of_hidden_steps(earlier)
        for stage in (
            self._hide_while_over,
            self._drop_files_and_guides,
            self._shorten_what_is_left,
            self._shrink_record,
            self._shorten_earlier_user_text,
            self._shorten_user_text,
            self._give_up_headroom,
            self._drop_all_reasoning,
            self._drop_user_words,
        ):
            if draft.fits():
                return draft.plan
            stage()
        if not draft.fits():
            raise cannot_fit(
                self._viewer.view(draft.plan), draft.goal, self._viewer.counter.tokenizer
            )
        return draft.plan

    def _restore_old_calls(self) -> None:
        """A step that was shortened as the newest is now shown as the model wrote it, or hidden."""
        plan, reader = self._draft.plan, self._draft.reader
        steps = {self._history.step_of(index) for index in plan.edits}
        places = (p for step in steps if step < self._newest for p in reader.places(step))
        own = {(place.index, place.position) for place in places if is_models_own(place)}
        edits = {
            index: kept
            for index, edits in plan.edits.items()
            if (kept := {at: edit for at, edit in edits.items() if (index, at) not in own})
        }
        if own:
            self._draft.plan = replace(plan, edits=edits, abridged=0)

    def _drop_old_reasoning(self) -> None:
        recent = self._history.starts[max(0, self._newest + 1 - RECENT_STEPS)]
        self._draft.plan = without_old_reasoning(self._viewer, self._draft.plan, recent)

    def _shorten_newest_step_if_it_cannot_fit(self) -> None:
        draft, room = self._draft, self._room.tokens

        def weight() -> int:
            return sum(map(draft.weight, draft.tail))

        limit = room // 2 if draft.goal.deep else room - 2 * self._room.most_record
        for reach in (Reach.OUTPUTS, Reach.MODELS_OWN):
            if weight() > room - _SMALLEST_RECORD:
                shorten(draft, draft.tail, lambda: weight() - limit, reach)

    def _keep_the_worthiest(self) -> None:
        draft, summary, room = self._draft, self._draft.goal.summary, self._room
        if self._newest < draft.first_shown_step:
            return
        whole, used, limit = room.share_out()
        summarised = step_at(self._viewer, summary.before) if summary else 0
        steps = range(min(max(draft.first_shown_step, summarised), whole), whole)
        self._restore_guides(steps)
        offers = Offers(draft, self._stubs, room, steps, limit - used)
        # A record is needed only once something is hidden.
        quoted = range(draft.first_shown_step, whole)
        size = room.for_record(whole) + self._hider.more_words(draft.plan, quoted) * draft.goal.deep
        for record in (size * (steps.start > 1), size):
            taken = select(offers.pieces, used + record, limit, partial(room.price, used))
            if record or offers.first(taken) == 1:
                break
        self._adopt(offers.choice(taken, limit - used - record - sum(taken.values())), whole)

    def _restore_guides(self, steps: range) -> None:
        """A guide that an earlier cut had no room for gets another chance."""
        draft = self._draft
        stubbed = {
            index
            for index, edits in draft.plan.edits.items()
            if (step := self._history.step_of(index)) in steps
            and all(edit.loss is Loss.STUBBED for edit in edits.values())
            and any(map(loads_a_guide, draft.reader.exchanges(step)))
        }
        edits = {index: own for index, own in draft.plan.edits.items() if index not in stubbed}
        draft.plan = replace(draft.plan, edits=edits)

    def _keep_files_of_hidden_steps(self, earlier: Plan) -> None:
        """After steps were hidden on request. It takes back at most half of what that freed."""
        draft, view, room = self._draft, self._viewer.view, self._room
        freed = view(earlier).tokens - view(draft.plan).tokens
        used, first = room.tokens + draft.excess(), draft.first_shown_step
        limit = min(used + freed / 2, room.high_water())
        offers = Offers(draft, self._stubs, room, range(first, first), 0)
        taken = select(offers.pieces, used, limit, partial(room.price, used))
        self._adopt(offers.choice(taken, 0), first)

    def _adopt(self, choice: Choice, whole: int) -> None:
        """`whole` is the step before which the files are as the choice has copied them."""
        draft, starts = self._draft, self._history.starts
        notes = tuple(note for note in draft.plan.notes if not note.is_copy)
        draft.plan = replace(draft.plan, notes=notes, apart=tuple(starts[s] for s in choice.apart))
        draft.apply([choice.edits])
        # With manual thinking, no text may come between a turn's thinking and its later steps.
        splits_turn = choice.copies and self._viewer.frame.manual_thinking
        self._hide(whole if splits_turn else choice.first, choice.copies)
        landmarks = tuple(starts[s] for s in choice.landmarks if starts[s] < draft.plan.hidden)
        draft.plan = replace(draft.plan, landmarks=landmarks)
        if choice.copies:
            copy = Note(starts[whole - 1], jsonio.utf8(choice.copies), is_copy=True)
            draft.plan = replace(draft.plan, notes=(copy, *draft.plan.notes))

    def _hide_while_over(self) -> None:
        draft = self._draft
        while (step := draft.first_shown_step) < self._newest and (excess := draft.excess()) > 0:
            while excess > 0 and step < self._newest:
                excess -= draft.weight(step)
                step += 1
            self._hide(step)

    def _drop_files_and_guides(self) -> None:
        plan = self._draft.plan
        notes = tuple(note for note in plan.notes if not note.is_copy)
        self._draft.plan = replace(plan, notes=notes, apart=())
        if plan.apart:
            self._hide(0)

    def _shorten_what_is_left(self) -> None:
        plan = self._draft.plan
        kept = map(self._history.step_of, plan.spared + plan.spared_steps)
        steps = {0, *kept, *self._draft.tail}
        self._shorten(steps, Reach.OUTPUTS)
        self._shorten(steps, Reach.MODELS_OWN)

    def _shrink_record(self) -> None:
        draft = self._draft
        if draft.plan.hidden:
            draft.plan = self._hider.hide(draft.plan, draft.first_shown_step, 0)

    def _shorten_earlier_user_text(self) -> None:
        """The newest step may hold several of the user's messages, and only the last must stay."""
        self._shorten(self._draft.tail, Reach.EARLIER_WORDS)

    def _shorten_user_text(self) -> None:
        goal = self._draft.goal
        if goal.policy.shorten_user_text:
            steps = {0, *self._draft.tail, *map(self._history.step_of, self._history.spoken[-1:])}
            self._shorten(steps, Reach.ALL, slack=goal.allowance // 4 * goal.deep)

    def _give_up_headroom(self) -> None:
        self._draft.goal = replace(self._draft.goal, cautious=False)

    def _drop_all_reasoning(self) -> None:
        self._draft.plan = without_any_reasoning(self._viewer, self._draft.plan)

    def _drop_user_words(self) -> None:
        """The words are in the stored history; a refusal would help nobody."""
        draft = self._draft
        step, limit = draft.first_shown_step, draft.goal.budget
        while draft.plan.hidden and limit and not draft.fits():
            limit = min(limit, self._hider.standing_tokens(draft.plan)) * 3 // 4
            draft.plan = self._hider.hide(draft.plan, step, 0, words_limit=limit)

    def _hide(self, step: int, copies: str = "") -> None:
        draft = self._draft
        step = max(step, draft.first_shown_step)
        if step > 1:
            characters = int(self._room.for_record(step) * CHARACTERS_PER_TOKEN)
            shown = copies + self._text_from(max(step, self._newest - 4 * RECENT_STEPS))
            draft.plan = self._hider.hide(draft.plan, step, characters, shown)

    def _text_from(self, step: int) -> str:
        """All that the window shows from a step on."""
        steps = range(step, self._history.newest_step + 1)
        items = (i for s in steps for i in self._viewer.segment(s, self._draft.plan).items)
        return "\n".join(block.text for item in items for block in item.entry.message.blocks)

    def _shorten(self, steps: Iterable[int], reach: Reach, slack: int = 0) -> None:
        shorten(self._draft, steps, lambda: self._draft.excess() + slack, reach)
