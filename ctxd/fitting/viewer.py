"""History and plan together give the view: the entries that the provider gets, and their cost.

Each step is edited, then repaired, then counted, and the result is kept until the step or the
plan's decisions about it change.
"""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from ctxd.fitting.history import History
from ctxd.fitting.plan import Edit, Edits, Note, Plan
from ctxd.fitting.view import Segment, View, counted
from ctxd.messages import jsonio
from ctxd.messages.dialects import ANTHROPIC, TYPED
from ctxd.messages.entries import (
    changed,
    edited,
    note_entry,
    without_annotations,
    without_citations,
)
from ctxd.messages.frame import Frame
from ctxd.messages.model import Entry, Json, Kind, Role
from ctxd.messages.pairing import is_running
from ctxd.messages.repair import ADDED, Item, Repair, RepairKind, Rules, repair_step
from ctxd.models.family import Family, Vendor
from ctxd.tokens.counter import Counter

_CONTINUE = "Continue."


class _Shape(Struct, frozen=True):
    """What a plan decides about one step."""

    edits: Edits = {}
    unreasoned: bool = False
    foreign: bool = False
    uncited: bool = False
    # The calls that it goes on with, and that are hidden.
    gone: frozenset[str] = frozenset()


_PLAIN, _NO_PLAN = _Shape(), Plan()


class Viewer:
    """Makes views of one history for one model. Only one viewer may follow a history."""

    def __init__(self, history: History, frame: Frame, family: Family, counter: Counter) -> None:
        self.history = history
        self.frame = frame
        self.family = family
        self.counter = counter
        self._dialect = history.dialect
        is_claude = family.vendor is Vendor.ANTHROPIC
        signed = self._dialect is ANTHROPIC or (self._dialect is TYPED and is_claude)
        self._rules = Rules(self._dialect, signed, frame.continues)
        self._plain: dict[int, Segment] = {}
        self._shaped: dict[int, tuple[_Shape, Segment]] = {}
        self._notes: dict[bytes, Segment] = {}
        # Running totals of the plain steps: tokens, and lapsing tokens.
        self._sums = [(0, 0)]
        self._repairs: list[Repair] = []
        # The last plan's segments, and where each step's end among them.
        self._plan: Plan | None = None
        self._segments: list[Segment] = []
        self._ends: dict[int, int] = {}
        self._view: View | None = None

    def view(self, plan: Plan) -> View:
        self._refresh()
        history = self.history
        if plan is not self._plan:
            self._plan, self._segments, self._ends = plan, [], {}
            texts = {plan.record, *(note.text for note in plan.notes)}
            self._notes = {text: note for text, note in self._notes.items() if text in texts}
        resume = plan.first_shown_step(history)
        step = next(reversed(self._ends), -1) + 1
        while (step := resume if step == 1 else step) <= history.newest_step:
            self._segments += self._with_notes(step, plan)
            self._ends[step] = len(self._segments)
            step += 1
            self._view = None
        if not self._view or self._view.frame_cost is not self.counter.frame_cost:
            ending = self._ending(plan)
            self._view = View(self.frame, self.counter, self._segments + ending)
        return self._view

    def segment(self, step: int, plan: Plan) -> Segment:
        """A step under the plan's edits, whether or not the plan hides it."""
        self._refresh()
        history, span = self.history, self.history.span(step)
        shape = _Shape(
            {index: plan.edits[index] for index in span if index in plan.edits},
            step > 0 and span.start < plan.reasoning_from,
            step > 0 and span.start < plan.foreign,
            step > 0 and span.start < plan.citations_from,
            frozenset(id for id, at in history.left_open(step).items() if plan.hides(at, history)),
        )
        if shape == _PLAIN:
            return self._plain[step]
        if step not in self._shaped or self._shaped[step][0] != shape:
            self._shaped[step] = shape, self._render(step, shape)
        return self._shaped[step][1]

    def whole_tokens(self) -> int:
        """The tokens of the request if nothing is cut."""
        self._refresh()
        turns = self.history.turns
        past = self.history.step_of(turns[-1]) + 1 if turns else 0
        return self.counter.frame_cost.tokens + self._sums[-1][0] - self._sums[past][1]

    def plain_tokens(self, steps: range) -> int:
        self._refresh()
        return self._sums[steps.stop][0] - self._sums[steps.start][0]

    def repairs(self, most: int) -> list[Repair]:
        self._refresh()
        ending = self._ending(_NO_PLAN)
        return self._repairs[-most:] + [repair for segment in ending for repair in segment.repairs]

    def note(self, text: bytes) -> Segment:
        if text not in self._notes:
            entry = note_entry(self._dialect, jsonio.from_utf8(text))
            self._notes[text] = counted(self.counter, [Item(entry, ADDED)])
        return self._notes[text]

    def remnant(self, index: int, plan: Plan) -> Segment:
        """A hidden entry that stays, without the results whose calls are gone."""
        entry: Entry | None = self.history.entries[index]
        blocks = self.history.entries[index].message.blocks
        edits = _texts(plan.edits.get(index, {}))
        edits |= {i: None for i, block in enumerate(blocks) if block.kind is Kind.TOOL_RESULT}
        if entry and edits:
            entry = edited(self._dialect, entry, edits)
        items = [self._item(index, entry)] if entry else []
        return self._repaired(items, set(), first=False)

    def _refresh(self) -> None:
        history, touched = self.history, self.history.touched
        if not touched and len(self._sums) > 1:
            return
        first = min(min(touched, default=0), len(self._sums) - 1)
        for step in touched:
            self._plain.pop(step, None)
            self._shaped.pop(step, None)
        touched.clear()
        self._view = None
        while self._ends and next(reversed(self._ends)) >= first:
            self._ends.popitem()
        if self._plan and first < history.step_of(self._plan.hidden):
            self._ends.clear()
        del self._segments[next(reversed(self._ends.values()), 0) :]
        del self._sums[first + 1 :]
        start = history.starts[first] if first <= history.newest_step else len(history)
        while self._repairs and self._repairs[-1].index >= start and (first < 1 or start):
            self._repairs.pop()
        for step in range(first, history.newest_step + 1):
            if step not in self._plain:
                self._plain[step] = self._render(step, _PLAIN)
            segment, (tokens, lapsing) = self._plain[step], self._sums[-1]
            self._sums.append((tokens + segment.tokens, lapsing + segment.lapsing))
            self._repairs += segment.repairs

    def _with_notes(self, step: int, plan: Plan) -> list[Segment]:
        span, segment = self.history.span(step), self.segment(step, plan)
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
        if self._is_running(self._plain[step]):
            return []
        first, shown = step, plan.first_shown_step(self.history)
        while first > shown and self._is_running(self._plain[first - 1]):
            first -= 1
        span = range(self.history.starts[first] if step else -1, self.history.span(step).stop)
        return [note for note in plan.notes if note.after in span]

    def _is_running(self, step: Segment) -> bool:
        return self._dialect is ANTHROPIC and is_running([i.entry.message for i in step.items])

    def _in_place_of_hidden(self, plan: Plan) -> Iterator[Segment]:
        """What the model gets in the place of the hidden steps."""
        history, task = self.history, self.history.span(0)
        if plan.record:
            yield self.note(plan.record)
        for note in plan.notes:
            if note.pin and task.stop <= note.after < plan.hidden:
                yield self.note(note.text)
        steps = {history.step_of(index) for index in plan.spared_steps}
        kept = {history.starts[step]: self.segment(step, plan) for step in steps}
        kept |= {i: self.remnant(i, plan) for i in plan.spared if history.step_of(i) not in steps}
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
        yield from others[:place] + [counted(self.counter, system)] * bool(system) + others[place:]

    def _ending(self, plan: Plan) -> list[Segment]:
        if not self.family.rejects_prefill:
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

    def _render(self, step: int, shape: _Shape) -> Segment:
        edits, unreasoned, foreign = shape.edits, shape.unreasoned, shape.foreign
        span, entries = self.history.span(step), self.history.entries
        if unreasoned and not foreign:
            blocks = (block for index in span for block in entries[index].message.blocks)
            unreasoned = any(block.kind is Kind.REASONING or block.signature for block in blocks)
            model = (entries[index] for index in span if entries[index].message.from_model)
            unreasoned = unreasoned and all(
                self._dialect.can_disown(jsonio.loads(e.raw)) for e in model
            )
        items = []
        for index in span:
            entry: Entry | None = entries[index]
            if entry and index in edits:
                entry = edited(self._dialect, entry, _texts(edits[index]))
            if entry and unreasoned and entry.message.from_model:
                entry = self._without_reasoning(entry, foreign=foreign)
            if entry and shape.uncited:
                entry = without_citations(self._dialect, entry)
            if entry:
                items.append(self._item(index, entry))
        left_open = self.history.left_open(step).keys() - shape.gone
        return self._repaired(items, left_open, first=step == 0)

    def _without_reasoning(self, entry: Entry, *, foreign: bool) -> Entry | None:
        def change(value: Json) -> None:
            reasoning = [block for block in entry.message.blocks if block.kind is Kind.REASONING]
            self._dialect.remove(value, reasoning)
            self._dialect.disown(value)
            if foreign and self.family.vendor is Vendor.GOOGLE:
                self._dialect.adopt(value)

        return changed(self._dialect, entry, change)

    def _item(self, index: int, entry: Entry) -> Item:
        if entry.marked and self._dialect is not TYPED:
            entry = without_annotations(self._dialect, entry)
        return Item(entry, index, entry is self.history.entries[index] and not entry.redacted)

    def _repaired(self, items: list[Item], left_open: set[str], *, first: bool) -> Segment:
        mended = repair_step(items, self._rules, self.history.used_before, left_open, first=first)
        return counted(self.counter, *mended)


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


def _texts(edits: Mapping[int, Edit]) -> dict[int, str | None]:
    return {index: jsonio.from_utf8(edit.text) for index, edit in edits.items()}
