"""Mends what a provider would refuse, one step at a time.

A valid step comes back as it is. A step's repair depends on nothing after it, so a later message
never changes what was already sent: a result that comes a step too late becomes text where it is.
"""

from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache

from msgspec import Struct

from ctxd.messages import jsonio
from ctxd.messages.dialects import ANTHROPIC, GEMINI, TYPED, Dialect
from ctxd.messages.dialects.base import locate
from ctxd.messages.entries import changed, edited, make_entry, merged, note_entry
from ctxd.messages.model import Block, Entry, Json, Kind, Role
from ctxd.messages.quoting import fenced, one_line

ADDED = -1
_NO_RESULT = "No result: the call was interrupted."
_NO_MESSAGE = "(no message)"


class RepairKind(StrEnum):
    MISSING_RESULT = "missing_result"
    ORPHAN_RESULT = "orphan_result"
    REORDERED = "reordered"
    EMPTY = "empty"
    STRAY_REASONING = "stray_reasoning"
    REPEATED_ID = "repeated_id"
    MISSING_USER_TURN = "missing_user_turn"


class Repair(Struct, frozen=True):
    kind: RepairKind
    index: int
    description: str


class Item(Struct, frozen=True):
    """An entry on its way to the provider."""

    entry: Entry
    # Its index in the history, or ADDED.
    source: int
    # Whether it is the history's entry, byte for byte.
    intact: bool = False


class Rules(Struct, frozen=True):
    dialect: Dialect
    signed_reasoning: bool
    # The provider holds the calls that the opening results answer.
    continues: bool


class _Part(Struct, frozen=True):
    item: Item
    index: int

    @property
    def block(self) -> Block:
        return self.item.entry.message.blocks[self.index]


_Pair = tuple[_Part, _Part | None]


def repair_step(
    items: list[Item], rules: Rules, used_before: Callable[[str, int], bool], *, first: bool
) -> tuple[list[Item], list[Repair]]:
    """`used_before` tells whether a call id appears in the history before an index."""
    step = _Step(rules, used_before)
    mended = step.pair_up([kept for item in items if (kept := step.clean(item))], first=first)
    opens_badly = first and not mended and rules.dialect.strict_turns
    lost_its_end = items and not items[-1].entry.message.from_model
    if opens_badly or (lost_its_end and mended and mended[-1].entry.message.from_model):
        index = items[-1].source if items else 0
        step.note(RepairKind.MISSING_USER_TURN, index, "Added a user message where one must be.")
        mended.append(Item(note_entry(rules.dialect, _NO_MESSAGE), ADDED))
    return mended, step.repairs


class _Step:
    def __init__(self, rules: Rules, used_before: Callable[[str, int], bool]) -> None:
        self._rules = rules
        self._dialect = rules.dialect
        self._used_before = used_before
        # An entry may hold thousands of calls or results, and is parsed once for them all.
        self._parsed = cache(jsonio.loads)
        self.repairs: list[Repair] = []

    def note(self, kind: RepairKind, index: int, description: str) -> None:
        self.repairs.append(Repair(kind, index, description))

    def clean(self, item: Item) -> Item | None:
        blocks = item.entry.message.blocks
        if not blocks:
            self.note(RepairKind.EMPTY, item.source, "Removed an empty message.")
            return None
        removed: dict[int, None] = {}
        for index, block in enumerate(blocks):
            if (
                block.kind is Kind.TEXT
                and self._dialect in (ANTHROPIC, TYPED)
                and _is_blank(block.text)
            ):
                self.note(RepairKind.EMPTY, item.source, "Removed blank text.")
                removed[index] = None
            elif (
                block.kind is Kind.REASONING
                and self._rules.signed_reasoning
                and not block.signature
            ):
                self.note(RepairKind.STRAY_REASONING, item.source, "Removed unsigned thinking.")
                removed[index] = None
        if _has_empty_call_list(item.entry):
            self.note(RepairKind.EMPTY, item.source, "Removed an empty list of calls.")
            return self._edit(item, removed)
        return self._edit(item, removed) if removed else item

    def pair_up(self, items: list[Item], *, first: bool) -> list[Item]:
        model = [item for item in items if item.entry.message.from_model]
        rest = items[len(model) :]
        has_reference = any(item.entry.message.blocks[0].is_reference for item in model)
        if has_reference or (first and self._rules.continues):
            return items
        pairs, orphans = _match(_parts(model, Kind.TOOL_CALL), _parts(rest, Kind.TOOL_RESULT))
        renames = dict(self._renames(pairs))
        complete = not orphans and all(result for _, result in pairs)
        if complete and not renames and self._in_order(model, rest):
            return self._without_stray_reasoning(model) + rest
        if complete and not renames:
            self.note(RepairKind.REORDERED, rest[0].source, "Moved results to follow their calls.")
        return self._rebuilt(model, pairs, renames) + self._leftovers(rest, orphans)

    def _edit(self, item: Item, removed: dict[int, None]) -> Item | None:
        entry = edited(self._dialect, item.entry, removed)
        return Item(entry, item.source) if entry else None

    def _renames(self, pairs: list[_Pair]) -> Iterator[tuple[int, str]]:
        """A new id for each pair, by position, whose id is taken."""
        seen: set[str] = set()
        for position, (call, _) in enumerate(pairs if self._dialect.unique_call_ids else ()):
            call_id, source = call.block.call_id, call.item.source
            if call_id and (call_id in seen or self._used_before(call_id, source)):
                self.note(RepairKind.REPEATED_ID, source, "Renamed a repeated call id.")
                yield position, f"{call_id[:40]}_{source}_{position}"
            seen.add(call_id)

    def _in_order(self, model: list[Item], rest: list[Item]) -> bool:
        callers = [item for item in model if item.entry.message.calls]
        if not callers:
            return True
        later = model[model.index(callers[0]) + 1 :]
        if any(map(_is_provider_item, later)) if self._dialect.itemised else later:
            return False
        if self._dialect is GEMINI and len(model) > 1:
            return False
        messages = [item.entry.message for item in rest]
        if self._dialect.itemised:
            messages = [message for message in messages if message.role is not Role.SYSTEM]
        answering = [bool(message.results) for message in messages]
        if not all(answering[: sum(answering)]):
            return False
        if self._dialect.results_share_entry and sum(answering) > 1:
            return False
        if self._dialect not in (ANTHROPIC, TYPED):
            return True
        blocks = (b for m in messages[: sum(answering)] for b in sorted(m.blocks, key=_path))
        is_result = [block.kind is Kind.TOOL_RESULT for block in blocks]
        return all(is_result[: sum(is_result)])

    def _without_stray_reasoning(self, model: list[Item]) -> list[Item]:
        while self._dialect.itemised and model:
            if model[-1].entry.message.blocks[0].kind is not Kind.REASONING:
                break
            problem = "Removed reasoning that led to nothing."
            self.note(RepairKind.STRAY_REASONING, model[-1].source, problem)
            model = model[:-1]
        return model

    def _rebuilt(
        self, model: list[Item], pairs: list[_Pair], renames: dict[int, str]
    ) -> list[Item]:
        """The model's entries, each call followed by its result as the dialect wants."""
        callers = {item.source: item for item in model}
        answers: dict[int, list[Item]] = {item.source: [] for item in model}
        new_ids: dict[int, dict[int, str]] = {}
        for position, (call, result) in enumerate(pairs):
            source = call.item.source
            answer = self._alone(result) if result else self._missing(call)
            if not answer:
                del callers[source]
                continue
            if call_id := renames.get(position):
                new_ids.setdefault(source, {})[call.index] = call_id
                answer = self._renamed(answer, {0: call_id})
            answers[source].append(answer)
        callers |= {source: self._renamed(callers[source], ids) for source, ids in new_ids.items()}
        model = self._without_stray_reasoning(list(callers.values()))
        results = [answer for item in model for answer in answers[item.source]]
        if not results:
            return model
        if self._dialect.itemised:
            return _answered_before_provider_items(model, answers)
        if self._dialect.results_share_entry:
            return [self._merge(model), self._merge(results)]
        return [each for item in model for each in (item, *answers[item.source])]

    def _alone(self, result: _Part) -> Item:
        entry, source = result.item.entry, result.item.source
        if len(entry.message.blocks) == 1:
            return result.item
        value = self._parsed(entry.raw)
        alone = value | {self._dialect.content_key: [locate(value, result.block.path)]}
        return Item(make_entry(self._dialect, alone), source)

    def _missing(self, call: _Part) -> Item | None:
        caller = self._parsed(call.item.entry.raw)
        answer = self._dialect.result_entry(caller, call.block, _NO_RESULT)
        done = "Answered" if answer else "Removed"
        self.note(RepairKind.MISSING_RESULT, call.item.source, f"{done} a call that had no result.")
        return Item(make_entry(self._dialect, answer), ADDED) if answer else None

    def _renamed(self, item: Item, call_ids: dict[int, str]) -> Item:
        def rename(value: Json) -> None:
            for index, call_id in call_ids.items():
                self._dialect.rename_call(value, item.entry.message.blocks[index], call_id)

        return Item(changed(self._dialect, item.entry, rename) or item.entry, item.source)

    def _merge(self, items: list[Item]) -> Item:
        if len(items) == 1:
            return items[0]
        entry = merged(self._dialect, [item.entry for item in items])
        return Item(entry, max(item.source for item in items))

    def _leftovers(self, rest: list[Item], orphans: list[_Part]) -> list[Item]:
        """Results without a call, as text, and all that is not a result."""
        kept = []
        for orphan in orphans:
            source, block = orphan.item.source, orphan.block
            self.note(RepairKind.ORPHAN_RESULT, source, "Turned a result with no call into text.")
            label = one_line(block.name or block.call_id, 64)
            text = f"[Output of an earlier tool call ({label}):]\n{fenced(block.text)}"
            kept.append(Item(note_entry(self._dialect, text), source))
        for item in rest:
            results = dict.fromkeys(part.index for part in _parts([item], Kind.TOOL_RESULT))
            if leftover := self._edit(item, results) if results else item:
                kept.append(leftover)
        return kept


def _is_blank(text: str) -> bool:
    return not text or text.isspace()


def _has_empty_call_list(entry: Entry) -> bool:
    might = entry.message.from_model and not entry.message.calls and b'"tool_calls"' in entry.raw
    return might and jsonio.loads(entry.raw).get("tool_calls") == []


def _is_provider_item(item: Item) -> bool:
    """Such as a web search that the provider ran itself."""
    return item.entry.message.blocks[0].kind is Kind.OPAQUE


def _answered_before_provider_items(
    model: list[Item], answers: dict[int, list[Item]]
) -> list[Item]:
    ordered: list[Item] = []
    reasoning: list[Item] = []
    waiting: list[Item] = []
    for item in model:
        if item.entry.message.blocks[0].kind is Kind.REASONING:
            reasoning.append(item)
            continue
        if _is_provider_item(item):
            ordered, waiting = ordered + waiting, []
        ordered += [*reasoning, item]
        reasoning, waiting = [], waiting + answers[item.source]
    return ordered + waiting


def _path(block: Block) -> tuple[str | int, ...]:
    return block.path


def _parts(items: list[Item], kind: Kind) -> list[_Part]:
    return [
        _Part(item, index)
        for item in items
        for index, block in enumerate(item.entry.message.blocks)
        if block.kind is kind
    ]


def _match(calls: list[_Part], results: list[_Part]) -> tuple[list[_Pair], list[_Part]]:
    answers = match_results([call.block for call in calls], [result.block for result in results])
    pairs = [
        (call, None if i is None else results[i]) for call, i in zip(calls, answers, strict=True)
    ]
    used = set(answers)
    return pairs, [result for index, result in enumerate(results) if index not in used]


def match_results(calls: list[Block], results: list[Block]) -> list[int | None]:
    """For each call, the index of its result.

    They pair by id. Where one side has none, as Gemini and Ollama allow, by name and then by order.
    """
    by_id: dict[str, list[int]] = {}
    for index, result in reversed(list(enumerate(results))):
        by_id.setdefault(result.call_id, []).append(index)
    answers = [
        by_id[c.call_id].pop() if c.call_id and by_id.get(c.call_id) else None for c in calls
    ]
    if None in answers:
        free = dict.fromkeys(sorted(index for indexes in by_id.values() for index in indexes))
        without_id = dict.fromkeys(index for index in free if not results[index].call_id)
        for position, call in enumerate(calls):
            if answers[position] is None:
                others = without_id if call.call_id else free
                found = next((i for i in others if results[i].name in ("", call.name)), None)
                if found is not None:
                    answers[position] = found
                    del free[found]
                    without_id.pop(found, None)
    return answers
