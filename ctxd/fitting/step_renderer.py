"""Renders one step, or what stays of a hidden entry: edited, then repaired, then counted."""

from collections.abc import Callable, Mapping

from msgspec import Struct

from ctxd.fitting.history import History
from ctxd.fitting.plan import Edit, Edits, Plan
from ctxd.fitting.view import Segment, counted
from ctxd.messages import jsonio
from ctxd.messages.alternation import alternating, bridge, plainly
from ctxd.messages.entries import (
    changed,
    edited,
    without_annotations,
    without_citations,
)
from ctxd.messages.layout import is_gap
from ctxd.messages.model import Block, Entry, Json, Kind
from ctxd.messages.repair import Item, Repair, RepairKind, Rules, repair_step
from ctxd.models.acceptance import Acceptance, Turns
from ctxd.tokens.counter import Counter


class Shape(Struct, frozen=True):
    """What a plan decides about one step."""

    edits: Edits = {}
    unreasoned: bool = False
    foreign: bool = False
    uncited: bool = False
    # The calls that it goes on with, and that are hidden.
    gone: frozenset[str] = frozenset()
    # Whether it stays of the hidden steps, where a provider's summary would end the record.
    displaced: bool = False


class StepRenderer(Struct, frozen=True):
    """It keeps no result. The viewer does."""

    history: History
    accepted: Acceptance
    counter: Counter
    rules: Rules

    def render(self, step: int, shape: Shape) -> Segment:
        edits, unreasoned, foreign = shape.edits, shape.unreasoned, shape.foreign
        span, entries = self.history.span(step), self.history.entries
        if unreasoned and not foreign:
            blocks = (block for index in span for block in entries[index].message.blocks)
            unreasoned = any(block.kind is Kind.REASONING or block.signature for block in blocks)
            model = (entries[index] for index in span if entries[index].message.from_model)
            unreasoned = unreasoned and all(
                self.history.dialect.can_disown(jsonio.loads(e.raw)) for e in model
            )
        items = []
        for index in span:
            entry: Entry | None = entries[index]
            if entry and index in edits:
                entry = edited(
                    self.history.dialect, entry, _texts(edits[index], entry.message.blocks)
                )
            if entry and shape.displaced and entry.message.compacts:
                summaries = {i: None for i, b in enumerate(entry.message.blocks) if b.compacts}
                entry = edited(self.history.dialect, entry, summaries)
            if entry and unreasoned and entry.message.from_model:
                entry = self._without_reasoning(entry, foreign=foreign)
            if entry and shape.uncited:
                entry = without_citations(self.history.dialect, entry)
            if entry:
                items.append(self._item(index, entry))
        left_open = self.history.left_open(step).keys() - shape.gone
        # Nothing may come before a provider's summary that opens the history.
        is_first = step == 0 and bool(span or self.history.compaction != 0)
        return self._repaired(items, left_open, first=is_first, is_reply=step > 0)

    def remnant(self, index: int, plan: Plan) -> Segment:
        """A hidden entry that stays, without the results whose calls are gone."""
        entry: Entry | None = self.history.entries[index]
        blocks = self.history.entries[index].message.blocks
        edits = _texts(plan.edits.get(index, {}), blocks)
        edits |= {i: None for i, b in enumerate(blocks) if b.kind is Kind.TOOL_RESULT or b.compacts}
        if entry and edits:
            entry = edited(self.history.dialect, entry, edits)
        items = [self._item(index, entry)] if entry else []
        return self._repaired(items, set(), first=False)

    def summary_kept(self, plan: Plan) -> list[Segment]:
        """The provider's own summary, if its step is hidden, without the rest of its message."""
        index = self.history.compaction
        if index is None or index not in plan.hidden_entries(self.history):
            return []
        whole = self.history.entries[index]
        others = {at: None for at, block in enumerate(whole.message.blocks) if not block.compacts}
        entry = edited(self.history.dialect, whole, others) if others else whole
        return [counted(self.counter, [self._item(index, entry or whole)])]

    def alternating(self, items: list[Item], may_join: Callable[[Item], bool]) -> list[Item]:
        return alternating(
            self.history.dialect, items, may_join, beside=self.accepted.text_beside_results
        )

    def _without_reasoning(self, entry: Entry, *, foreign: bool) -> Entry | None:
        if all(block.sealed for block in entry.message.blocks):
            return entry

        def change(value: Json) -> None:
            reasoning = [block for block in entry.message.blocks if block.kind is Kind.REASONING]
            self.history.dialect.remove(value, reasoning)
            self.history.dialect.disown(value)
            if foreign and self.accepted.takes_placeholder_signature:
                self.history.dialect.adopt(value)

        return changed(self.history.dialect, entry, change)

    def _item(self, index: int, entry: Entry) -> Item:
        if entry.marked and not self.history.dialect.is_typed:
            entry = without_annotations(self.history.dialect, entry)
        return Item(entry, index, entry is self.history.entries[index] and not entry.redacted)

    def _repaired(
        self, items: list[Item], left_open: set[str], *, first: bool, is_reply: bool = False
    ) -> Segment:
        """`is_reply` says that the entries are a step, which the model's message must open."""
        used_before, turns = self.history.used_before, self.accepted.turns
        items, repairs = repair_step(items, self.rules, used_before, left_open, first=first)
        lost_reply = is_reply and items and not items[0].entry.message.from_model
        if turns is Turns.STRICT or (turns is Turns.AS_GIVEN and (repairs or lost_reply)):
            opened = [bridge(self.history.dialect), *items] if lost_reply else items
            if turns is Turns.STRICT and not self.accepted.text_beside_results:
                opened = list(plainly(self.history.dialect, opened))
            if (mended := self.alternating(opened, lambda _: True)) != items:
                index = max(item.source for item in items)
                repairs.append(Repair(RepairKind.ALTERNATION, index, "Made the roles alternate."))
                items = mended
        return counted(self.counter, items, repairs)


def _texts(edits: Mapping[int, Edit], blocks: tuple[Block, ...]) -> dict[int, str | None]:
    present = (
        at for at in edits if at < len(blocks) and not (is_gap(blocks[at]) or blocks[at].sealed)
    )
    return {at: jsonio.from_utf8(edits[at].text) for at in present}
