"""Hides the oldest steps behind a record, and spares what must outlive them."""

from bisect import bisect_left
from collections.abc import Container

from msgspec.structs import replace

from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Plan
from ctxd.fitting.record.facts import extended
from ctxd.fitting.record.ledger import Ledger
from ctxd.fitting.record.text import write_record
from ctxd.fitting.record.words import words_to_keep, words_tokens
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.model import Kind, Role

# Shares of the budget for the system messages and the tool loaders in hidden steps.
_INSTRUCTIONS_SHARE = 1 / 6
_LOADERS_SHARE = 1 / 6
# Of a longer message, in characters, the record seldom quotes more.
_QUOTED = 4000


class Hider:
    def __init__(self, viewer: Viewer, reader: StepReader, goal: Goal, words_room: int) -> None:
        self._words_room = words_room
        self._viewer = viewer
        self._history = viewer.history
        self._reader = reader
        self._goal = goal

    def hide(
        self,
        plan: Plan,
        step: int,
        characters: int,
        shown: Container[str] = (),
        words_limit: int | None = None,
    ) -> Plan:
        """Hide the steps before `step`, behind a record of about so many characters.

        `words_limit` lowers the room for the user's words in this record; the ledger keeps them.
        """
        history, goal = self._history, self._goal
        hidden = history.starts[step]
        steps = range(plan.first_shown_step(history), step)
        ledger = extended(plan.ledger, self._reader, steps, self._viewer.counter.tokenizer)
        ledger = replace(
            ledger,
            words=words_to_keep(ledger.words, history, self._words_room),
            instructions=self._instructions(ledger, plan, int(_INSTRUCTIONS_SHARE * goal.budget)),
        )
        spared, spared_steps = self._spared(ledger, plan, hidden)
        kept = {i for first in spared_steps for i in history.span(history.step_of(first))}
        words = tuple(each for each in ledger.words if each.index not in spared | kept)
        if words_limit is not None:
            words = words_to_keep(words, history, words_limit)
            spared -= {i for i in ledger.instructions if not self._withdraws(i)} - set(goal.pinned)
        summary = goal.summary if goal.summary and goal.summary.before <= hidden else plan.summary
        shown_summary = summary if characters else None
        record = write_record(
            history,
            hidden,
            ledger,
            shown_summary,
            words,
            goal.links,
            characters,
            shown,
            spared | kept,
        )
        kept.update(spared, history.span(0))
        # A copy of files is true only as long as every step after it is shown.
        notes = (
            note
            for note in plan.notes
            if note.pin or note.after >= (history.starts[step - 1] if note.is_copy else hidden)
        )
        return replace(
            plan,
            hidden=hidden,
            ledger=ledger,
            summary=summary,
            record=jsonio.utf8(record),
            spared=tuple(sorted(spared)),
            spared_steps=tuple(sorted(spared_steps)),
            edits={i: edits for i, edits in plan.edits.items() if i >= hidden or i in kept},
            notes=tuple(notes),
            landmarks=(*plan.landmarks, *history.starts[steps.start : steps.stop]),
        )

    def standing_tokens(self, plan: Plan) -> int:
        """What hiding cannot free, of all that is hidden now."""
        viewer, history = self._viewer, self._history
        remnants = sum(viewer.renderer.remnant(index, plan).tokens for index in plan.spared)
        whole = {history.step_of(i) for i in plan.spared_steps if i not in plan.apart}
        steps = sum(viewer.segment(step, plan).tokens for step in whole)
        words = words_tokens(each for each in plan.ledger.words if each.index not in plan.spared)
        return (
            words
            + remnants
            + steps
            + sum(each.tokens for each in viewer.renderer.summary_kept(plan))
        )

    def more_words(self, plan: Plan, steps: range) -> int:
        """How much the user's words in the record may grow if these steps are hidden too."""
        history, count = self._history, self._viewer.counter.tokenizer.count
        first, stop = (
            bisect_left(history.spoken, history.starts[s]) for s in (steps.start, steps.stop)
        )
        room, tokens = max(0, self._words_room - words_tokens(plan.ledger.words)), 0
        for index in history.spoken[first:stop]:
            if tokens >= room:
                break
            blocks = history.entries[index].message.blocks
            tokens += sum(count(block.words[:_QUOTED]) for block in blocks if block.words)
        return min(room, tokens)

    def _spared(self, ledger: Ledger, plan: Plan, hidden: int) -> tuple[set[int], set[int]]:
        history, task = self._history, self._history.span(0)
        spared = {*ledger.instructions, *history.spoken[-1:]}
        steps = set(plan.apart)
        for index in self._loaders(ledger, plan, hidden):
            (spared if history.entries[index].message.role is Role.SYSTEM else steps).add(index)
        for index in self._goal.pinned:
            message = history.entries[index].message
            (steps if message.from_model or message.results else spared).add(index)
        if self._viewer.frame.manual_thinking and (opened := history.turn_opened) is not None:
            opening = history.step_of(opened) + 1
            places = self._reader.places(opening) if opening <= history.newest_step else []
            steps.update(p.index for p in places[:1] if p.block.kind is Kind.REASONING)
        newest = history.left_open(history.newest_step)
        steps.update(index for call_id, index in newest.items() if call_id not in history.closed)
        inside = range(task.stop, hidden)
        return {i for i in spared if i in inside}, self._with_answers(steps, inside)

    def _with_answers(self, indexes: set[int], hidden: range) -> set[int]:
        """Those that are hidden, with the hidden answers to calls that their steps leave open."""
        history = self._history
        kept: set[int] = set()
        while indexes := {index for index in indexes if index in hidden} - kept:
            kept |= indexes
            steps = set(map(history.step_of, indexes))
            blocks = (place.block for step in steps for place in self._reader.places(step))
            indexes = {history.closed.get(b.call_id, -1) for b in blocks if b.stays_open}
        return kept

    def _instructions(self, ledger: Ledger, plan: Plan, tokens: int) -> tuple[int, ...]:
        """The newest distinct system messages that fit, and all that withdraw a tool."""
        entries = self._history.entries
        distinct = {entries[index].identity: index for index in ledger.instructions}
        kept = []
        for index in sorted(distinct.values(), reverse=True):
            if all(block.clears for block in entries[index].message.blocks):
                continue
            cost = self._viewer.renderer.remnant(index, plan).tokens
            if cost <= tokens or self._withdraws(index):
                tokens -= cost
                kept.append(index)
        return tuple(reversed(kept))

    def _withdraws(self, index: int) -> bool:
        return any(block.withdraws for block in self._history.entries[index].message.blocks)

    def _loaders(self, ledger: Ledger, plan: Plan, hidden: int) -> list[int]:
        """What loaded the tools that visible steps call, and other tools while room lasts."""
        history = self._history
        newest = {
            tool: index
            for index in ledger.loaders
            for block in history.entries[index].message.blocks
            for tool in block.loads
        }
        if not newest:
            return []
        called = {call.name for entry in history.entries[hidden:] for call in entry.message.calls}
        kept = {index for tool, index in newest.items() if tool in called}
        room = _LOADERS_SHARE * self._goal.budget
        for index in sorted(set(newest.values()) - kept, reverse=True):
            room -= self._viewer.segment(history.step_of(index), plan).tokens
            if room >= 0:
                kept.add(index)
        return sorted(kept)
