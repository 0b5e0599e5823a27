"""History and plan together give the view: the entries that the provider gets, and their cost.

A rendered step is kept until the plan's decisions about it change, and is handed on to the viewers
of later histories that have the same step.
"""

from collections.abc import Iterator
from copy import copy
from operator import sub
from typing import TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from ctxd.fitting.file_use import FileTools
from ctxd.fitting.history import History
from ctxd.fitting.outline import Totals
from ctxd.fitting.plan import Note, Plan
from ctxd.fitting.step_reader import Readings, StepReader
from ctxd.fitting.step_renderer import Shape, StepRenderer
from ctxd.fitting.view import Segment, View, counted, read_from, uncleared
from ctxd.messages import jsonio
from ctxd.messages.entries import (
    digest,
    note_entry,
)
from ctxd.messages.frame import Frame
from ctxd.messages.model import Kind, Role
from ctxd.messages.pairing import is_running
from ctxd.messages.repair import ADDED, Item, Repair, RepairKind, Rules
from ctxd.models.acceptance import Acceptance, Reasoning, Turns
from ctxd.tokens.counter import Counter

T = TypeVar("T")

# Of hidden steps, so many stay rendered.
_MOST_HIDDEN = 32
_CONTINUE = "Continue."


_PLAIN, _NO_PLAN = Shape(), Plan()


class Viewer:
    """Makes views of one history for one model."""

    def __init__(
        self, history: History, frame: Frame, accepted: Acceptance, counter: Counter
    ) -> None:
        self.history = history
        self.frame = frame
        self.accepted = accepted
        self.counter = counter
        self._dialect = history.dialect
        is_strict = accepted.turns is Turns.STRICT
        rules = Rules(self._dialect, accepted.needs_signatures, frame.continues, is_strict)
        self.renderer = StepRenderer(history, accepted, counter, rules)
        self._plain: dict[int, Segment] = {}
        self._shaped: dict[int, tuple[Shape, Segment]] = {}
        self._notes: dict[bytes, Segment] = {}
        # By step: its segments with the notes in it, and what they became once joined.
        self._joined: dict[int, tuple[list[Segment], list[Segment]]] = {}
        # Running totals of the plain steps: tokens, and lapsing tokens.
        self._sums = [(0, 0)]
        self._repairs: dict[int, tuple[Repair, ...]] = {}
        # The last plan's segments, and where each step's end among them.
        self._plan: Plan | None = None
        self._segments: list[Segment] = []
        self._ends: dict[int, int] = {}
        self._view: View | None = None
        self.readings = Readings()
        stamps: list[object] = []
        if history.shelf and (outline := history.shelf.outline).totals.basis == self._basis():
            self._sums, self._repairs = outline.totals.sums, outline.totals.repairs
            stamps = [outline] * (len(self._sums) - 1)
        self._catch_up(stamps)

    def following(self, history: History, frame: Frame, counter: Counter) -> "Viewer":
        """A viewer that starts from this one's work. The counter must give the same counts."""
        if history is self.history and frame is self.frame and counter is self.counter:
            return self
        new, stamps = self.copied(), self.history.stamps
        new.history, new.frame, new.counter = history, frame, counter
        new.renderer = replace(self.renderer, history=history, counter=counter)
        if history.compaction != self.history.compaction:
            # A summary changes what counts before it, and whether the task may be empty.
            stamps = [object(), *stamps[1:]]
        new._catch_up(stamps)
        return new

    def copied(self) -> "Viewer":
        new = copy(self)
        new._plain, new._shaped = self._of_shown(self._plain), self._of_shown(self._shaped)
        new._ends, new._joined = self._ends.copy(), self._joined.copy()
        new._notes, new._segments = self._notes.copy(), self._segments.copy()
        return new

    def reader(self, tools: FileTools) -> StepReader:
        """What it reads is kept for later turns."""
        reader = StepReader(self.history, tools, self.readings)
        self.readings = reader.readings
        return reader

    def view(self, plan: Plan) -> View:
        history = self.history
        if history.shelf and not self._plan:
            history.shelf.read_from(plan.first_shown_step(history))
        if plan is not self._plan:
            self._plan, self._segments, self._ends = plan, [], {}
            texts = {plan.record, *(note.text for note in plan.notes)}
            self._notes = {text: note for text, note in self._notes.items() if text in texts}
            shown = plan.first_shown_step(history)
            self._joined = {at: own for at, own in self._joined.items() if not 0 < at < shown}
        resume = plan.first_shown_step(history)
        step = next(reversed(self._ends), -1) + 1
        while (step := resume if step == 1 else step) <= history.newest_step:
            self._segments += self._as_read(step, plan, self._in_turns(step, plan))
            self._ends[step] = len(self._segments)
            step += 1
            self._view = None
        if not self._view or self._view.frame_cost is not self.counter.frame_cost:
            ending = self._ending(plan)
            self._view = View(self.frame, self.counter, self._segments + ending)
        return self._view

    def segment(self, step: int, plan: Plan) -> Segment:
        """A step under the plan's edits, whether or not the plan hides it."""
        history, segment = self.history, self._edited(step, plan)
        if not history.unread or (step and history.starts[step] < plan.hidden):
            return segment
        return self._as_read(step, _NO_PLAN, [segment])[0]

    def _edited(self, step: int, plan: Plan) -> Segment:
        history, span = self.history, self.history.span(step)
        if not step and plan.without_task and plan.is_hosts_gap:
            return counted(self.counter, [])
        may_lose_reasoning = step > 0 and self.accepted.reasoning is not Reasoning.REQUIRED
        shape = Shape(
            {index: plan.edits[index] for index in span if index in plan.edits},
            may_lose_reasoning and span.start < plan.reasoning_from,
            step > 0 and span.start < plan.foreign,
            step > 0 and span.start < plan.citations_from,
            frozenset(id for id, at in history.left_open(step).items() if plan.hides(at, history)),
            step > 0 and span.start < plan.hidden and history.compaction is not None,
        )
        if shape == _PLAIN:
            return self._uncut(step)
        if step not in self._shaped or self._shaped[step][0] != shape:
            self._shaped[step] = shape, self.renderer.render(step, shape)
        return self._shaped[step][1]

    def whole_tokens(self) -> int:
        """The tokens of the request if nothing is cut."""
        turns = self.history.turns
        past = self.history.step_of(turns[-1]) + 1 if turns else 0
        history, sums = self.history, self._sums
        tokens = sums[-1][0] - sums[past][1]
        if history.unread:
            step = history.step_of(history.unread)
            read, skipped = self.segment(step, _NO_PLAN), sums[step + 1]
            tokens += read.tokens - skipped[0] + sums[min(past, step + 1)][1]
            tokens -= read.lapsing * (past > step)
        last = range(max(0, history.newest_answered), history.newest_step + 1)
        return self.counter.frame_cost.tokens + tokens + uncleared([*map(self._uncut, last)])

    def plain_tokens(self, steps: range) -> int:
        return self._sums[steps.stop][0] - self._sums[steps.start][0]

    def repairs(self, most: int) -> list[Repair]:
        ending = self._ending(_NO_PLAN)
        made = [repair for step in sorted(self._repairs)[-most:] for repair in self._repairs[step]]
        return made[-most:] + [repair for segment in ending for repair in segment.repairs]

    def totals(self, steps: int) -> Totals:
        """Of the first steps."""
        repairs = {step: own for step, own in self._repairs.items() if step < steps}
        return Totals(self._basis(), self._sums[: steps + 1], repairs)

    def note(self, text: bytes) -> Segment:
        if text not in self._notes:
            entry = note_entry(self._dialect, jsonio.from_utf8(text))
            self._notes[text] = counted(self.counter, [Item(entry, ADDED)])
        return self._notes[text]

    def _of_shown(self, by_step: dict[int, T]) -> dict[int, T]:
        """A copy, without the steps that the last plan hides if those have become many."""
        plan = self._plan
        if not plan or len(by_step) < len(self._ends) + len(plan.spared_steps) + _MOST_HIDDEN:
            return by_step.copy()
        kept = {*self._ends, *map(self.history.step_of, plan.spared_steps)}
        return {step: value for step, value in by_step.items() if step in kept}

    def _basis(self) -> bytes:
        basis = (self.counter.key, self.frame.continues)
        return digest(msgpack.encode(basis, order="deterministic"))

    def _uncut(self, step: int) -> Segment:
        if step not in self._plain:
            self._plain[step] = self.renderer.render(step, _PLAIN)
        return self._plain[step]

    def _catch_up(self, stamps: list[object]) -> None:
        """Count again the steps that differ from those with these stamps."""
        history, touched = self.history, self.history.changed_steps(stamps)
        if not touched:
            return
        first, earlier = touched[0], self._sums
        self._sums, self._repairs, self._view = earlier[: first + 1], self._repairs.copy(), None
        for step in touched:
            for kept in (self._plain, self._shaped, self._repairs):
                kept.pop(step, None)
        while self._ends and next(reversed(self._ends)) >= first:
            self._ends.popitem()
        if self._plan and first < history.step_of(self._plan.hidden):
            self._ends.clear()
        del self._segments[next(reversed(self._ends.values()), 0) :]
        for step in range(first, history.newest_step + 1):
            if step < len(stamps) and stamps[step] is history.stamps[step]:
                tokens, lapsing = map(sub, earlier[step + 1], earlier[step])
            else:
                segment = self._uncut(step)
                tokens, lapsing = segment.tokens, segment.lapsing
                if segment.repairs:
                    self._repairs[step] = segment.repairs
            self._sums.append((self._sums[-1][0] + tokens, self._sums[-1][1] + lapsing))

    def _as_read(self, step: int, plan: Plan, segments: list[Segment]) -> list[Segment]:
        """What comes before the provider's newest summary is sent, but costs nothing."""
        history, unread = self.history, self.history.unread
        if not unread or history.starts[step] > unread:
            return segments
        has_moved_here = step == 0 and unread < plan.hidden
        if has_moved_here and not self._dialect.skips_to_summary(follows_model=False):
            return segments
        is_read = has_moved_here or history.step_of(unread) == step
        read = []
        for segment in reversed(segments):
            places = [at for at, item in enumerate(segment.items) if item.entry.message.compacts]
            start = max(places, default=0) if is_read else len(segment.items)
            read.append(read_from(self.counter, segment, start) if start else segment)
            is_read = is_read and not places
        return read[::-1]

    def _in_turns(self, step: int, plan: Plan) -> list[Segment]:
        """The step with its notes, which join their neighbours if roles may have to alternate."""
        segments = self._with_notes(step, plan)
        if len(segments) == 1 or self.accepted.turns is Turns.FREE:
            return segments
        known, joined = self._joined.get(step, ([], segments))
        if known != segments:
            hidden = plan.hidden_entries(self.history)
            items = [item for segment in segments for item in segment.items]
            mended = self.renderer.alternating(
                items, lambda i: i.source == ADDED or i.source in hidden
            )
            repairs = [repair for segment in segments for repair in segment.repairs]
            joined = (
                segments
                if mended == items
                else [counted(self.counter, mended, repairs, is_one_step=False)]
            )
            self._joined[step] = segments, joined
        return joined

    def _with_notes(self, step: int, plan: Plan) -> list[Segment]:
        span, segment = self.history.span(step), self._edited(step, plan)
        own = self._notes_after(step, plan) if plan.notes else []
        added = [(_place_after(segment, note.after), self.note(note.text)) for note in own]
        if step == 0 and plan.hidden:
            added += [
                (_place_after(segment, span.stop), each) for each in self._in_place_of_hidden(plan)
            ]
        if all(place == len(segment.items) for place, _ in added):
            return [segment, *(each for _, each in added)]
        pieces, start = [], 0
        for place, each in sorted(added, key=lambda pair: pair[0]):
            pieces += [
                counted(self.counter, list(segment.items[start:place]), segment.repairs),
                each,
            ]
            start = place
        return [*pieces, counted(self.counter, list(segment.items[start:]))]

    def _notes_after(self, step: int, plan: Plan) -> list[Note]:
        """Claude refuses text while one of its own calls runs, so a note waits for the end."""
        if self._is_running(self._uncut(step)):
            return []
        first, shown = step, plan.first_shown_step(self.history)
        while first > shown and self._is_running(self._uncut(first - 1)):
            first -= 1
        span = range(self.history.starts[first] if step else -1, self.history.span(step).stop)
        return [note for note in plan.notes if note.after in span]

    def _is_running(self, step: Segment) -> bool:
        messages = [item.entry.message for item in step.items]
        return self._dialect.waits_for_own_calls and is_running(messages)

    def _in_place_of_hidden(self, plan: Plan) -> Iterator[Segment]:
        """What the model gets in the place of the hidden steps."""
        history, task = self.history, self.history.span(0)
        # Pins that came before the provider's summary have been repeated after it.
        start = history.unread if history.unread < plan.hidden else 0
        yield from self.renderer.summary_kept(plan)
        if plan.record:
            yield self.note(plan.record)
        for note in plan.notes:
            if note.pin and max(start, task.stop) <= note.after < plan.hidden:
                yield self.note(note.text)
        steps = {history.step_of(index) for index in plan.spared_steps}
        kept = {history.starts[step]: self.segment(step, plan) for step in steps}
        kept |= {
            i: self.renderer.remnant(i, plan)
            for i in plan.spared
            if history.step_of(i) not in steps
        }
        others: list[Segment] = []
        system: list[Item] = []
        for _, segment in sorted(kept.items()):
            rest = [item for item in segment.items if item.entry.message.role is not Role.SYSTEM]
            system += [item for item in segment.items if item.entry.message.role is Role.SYSTEM]
            is_whole = len(rest) == len(segment.items)
            if rest:
                others.append(segment if is_whole else counted(self.counter, rest, segment.repairs))
        # System messages come as late as they can: directly before a turn of the model's.
        place = len(others)
        while place and self._is_running(others[place - 1]):
            place -= 1
        copies = [self.note(n.text) for n in plan.notes if n.is_copy and n.after < plan.hidden]
        # A copy of files follows the steps that changed them, but never the thinking of a turn.
        early, late = (copies, []) if self.frame.manual_thinking else ([], copies)
        yield from early + others[:place] + late
        yield from [counted(self.counter, system)] * bool(system) + others[place:]

    def _ending(self, plan: Plan) -> list[Segment]:
        if not self.accepted.rejects_prefill:
            return []
        last = self.segment(self.history.newest_step, plan).items[-1:]
        if not (last and last[0].entry.message.from_model):
            return []
        # A turn that paused in one of the provider's own tools is sent back as it is.
        if last[0].entry.message.blocks[-1].kind is Kind.OPAQUE:
            return []
        problem = "Added a user message, since this model refuses a history that ends with its own."
        repair = Repair(RepairKind.MISSING_USER_TURN, len(self.history) - 1, problem)
        return [
            counted(self.counter, [Item(note_entry(self._dialect, _CONTINUE), ADDED)], [repair])
        ]


def _place_after(segment: Segment, index: int) -> int:
    """Where text goes to follow an entry: never before a result, nor after a system message.

    Claude takes a system message only directly before its own turn.
    """
    for place in range(len(segment.items), 0, -1):
        item = segment.items[place - 1]
        message = item.entry.message
        is_later = item.source > index and not (message.from_model or message.results)
        if not is_later and message.role is not Role.SYSTEM:
            return place
    return 0
