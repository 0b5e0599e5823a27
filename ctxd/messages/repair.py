"""Mends what a provider would refuse, one step at a time.

A valid step comes back as it is. A step's repair depends on nothing after it, so a later message
never changes what was already sent: a result that comes a step too late becomes text where it is.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from enum import StrEnum

from msgspec import Struct

from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.dialects.parts import locate, overwrite
from ctxd.messages.entries import changed, edited, injected, make_entry, note_entry, read_entry
from ctxd.messages.model import Block, Entry, Json, Kind
from ctxd.messages.pairing import in_order, is_provider_item, match_results
from ctxd.messages.quoting import fenced, one_line

ADDED = -1
_NO_RESULT = "No result: the call was interrupted."
_NO_MESSAGE = "(no message)"
_NO_OUTPUT = "(no output)"
_NOT_IN_ID = re.compile(r"[^a-zA-Z0-9_-]")
_ENCODED = re.compile(r'(?<=")[A-Za-z0-9+/=_-]{100,}+(?=")')


class RepairKind(StrEnum):
    MISSING_RESULT = "missing_result"
    ORPHAN_RESULT = "orphan_result"
    REORDERED = "reordered"
    EMPTY = "empty"
    STRAY_REASONING = "stray_reasoning"
    REPEATED_ID = "repeated_id"
    MISSING_USER_TURN = "missing_user_turn"
    BROKEN_CHARACTER = "broken_character"
    ALTERNATION = "alternation"


class Repair(Struct, frozen=True, gc=False):
    kind: RepairKind
    index: int
    description: str


class Item(Struct, frozen=True, gc=False):
    """An entry on its way to the provider."""

    entry: Entry
    # Its index in the history, or ADDED.
    source: int
    # Whether it is the history's entry, byte for byte.
    intact: bool = False
    # The items that were joined to make it, if it is not one alone.
    pieces: tuple["Item", ...] = ()


class Rules(Struct, frozen=True):
    dialect: Dialect
    signed_reasoning: bool
    # The provider holds the calls that the opening results answer.
    continues: bool
    # The model's template refuses a history that opens with its own message.
    user_first: bool


class _Part(Struct, frozen=True, gc=False):
    item: Item
    block: Block


class _Draft(Struct, frozen=True, gc=False):
    """An entry's JSON, which is not read until it is known what it is joined with."""

    value: Json
    source: int
    # The history's own entry, if that is the same.
    item: Item | None = None


_Pair = tuple[_Part, _Part | None]


def repair_step(
    items: list[Item],
    rules: Rules,
    used_before: Callable[[str, int], bool],
    left_open: Set[str],
    *,
    first: bool,
) -> tuple[list[Item], list[Repair]]:
    """`used_before` tells whether a call id appears in the history before an index.

    `left_open` has the calls of earlier steps that are sent, and that this one goes on with.
    """
    step = _Step(rules, used_before, left_open)
    cleaned = [kept for item in step.detached(items) if (kept := step.clean(item))]
    mended = step.pair_up(cleaned, first=first)
    opens_badly = first and not mended and (rules.dialect.strict_turns or rules.user_first)
    lost_its_end = items and not items[-1].entry.message.from_model
    if opens_badly or (lost_its_end and mended and mended[-1].entry.message.from_model):
        index = items[-1].source if items else 0
        step.note(RepairKind.MISSING_USER_TURN, index, "Added a user message where one must be.")
        mended.append(Item(note_entry(rules.dialect, _NO_MESSAGE), ADDED))
    return mended, step.repairs


class _Step:
    def __init__(
        self, rules: Rules, used_before: Callable[[str, int], bool], left_open: Set[str]
    ) -> None:
        self._rules = rules
        self._dialect = rules.dialect
        self._used_before = used_before
        self._left_open = left_open
        self._values: dict[bytes, Json] = {}
        self.repairs: list[Repair] = []

    def note(self, kind: RepairKind, index: int, description: str) -> None:
        self.repairs.append(Repair(kind, index, description))

    def clean(self, item: Item) -> Item | None:
        item = self._with_whole_characters(item)
        blocks = item.entry.message.blocks
        if not blocks:
            self.note(RepairKind.EMPTY, item.source, "Removed an empty message.")
            return None
        edits: dict[int, str | None] = {}
        for index, block in enumerate(blocks):
            if (
                block.kind is Kind.TEXT
                and self._dialect.refuses_blank_text
                and _is_blank(block.text)
                and not _is_spacer(blocks, index)
            ):
                self.note(RepairKind.EMPTY, item.source, "Removed blank text.")
                edits[index] = None
            elif (
                block.kind is Kind.REASONING
                and self._rules.signed_reasoning
                and not block.signature
            ):
                self.note(RepairKind.STRAY_REASONING, item.source, "Removed unsigned thinking.")
                edits[index] = None
            elif _is_blank_result(block) and self._dialect.needs_output(block):
                self.note(RepairKind.EMPTY, item.source, "Gave a blank result a text.")
                edits[index] = _NO_OUTPUT
        if self._dialect.has_empty_call_list(item.entry):
            self.note(RepairKind.EMPTY, item.source, "Removed an empty list of calls.")
            return self._edit(item, edits)
        return self._edit(item, edits) if edits else item

    def _with_whole_characters(self, item: Item) -> Item:
        raw = jsonio.well_formed_json(item.entry.raw)
        if raw == item.entry.raw:
            return item
        self.note(RepairKind.BROKEN_CHARACTER, item.source, "Replaced half of a character.")
        return Item(read_entry(self._dialect, raw), item.source)

    def pair_up(self, items: list[Item], *, first: bool) -> list[Item]:
        model = [item for item in items if item.entry.message.from_model]
        rest = items[len(model) :]
        has_reference = any(item.entry.message.blocks[0].is_reference for item in model)
        if has_reference or (first and self._rules.continues):
            return items
        pairs, others = _match(_parts(model, Kind.TOOL_CALL), _parts(rest, Kind.TOOL_RESULT))
        late = [result for result in others if result.block.call_id in self._left_open]
        orphans = [result for result in others if result.block.call_id not in self._left_open]
        renames = dict(self._renames(pairs))
        if not (orphans or renames) and all(result for _, result in pairs):
            messages = [item.entry.message for item in items]
            if in_order(self._dialect, messages[: len(model)], messages[len(model) :]):
                return self._without_stray_reasoning(model) + rest
            self.note(RepairKind.REORDERED, rest[0].source, "Moved results to follow their calls.")
        return self._rebuilt(model, pairs, renames, late) + self._leftovers(rest, orphans)

    def detached(self, items: list[Item]) -> list[Item]:
        """Without ties to calls of the provider's own that are not sent."""
        blocks = [block for item in items for block in item.entry.message.blocks]
        parents = {block.parent_id for block in blocks if block.parent_id}
        if not parents or self._rules.continues or any(block.is_reference for block in blocks):
            return items
        gone = parents - self._left_open - {block.call_id for block in blocks}
        return [self._without_ties(item, gone) for item in items]

    def _without_ties(self, item: Item, gone: set[str]) -> Item:
        tied = [block for block in item.entry.message.blocks if block.parent_id in gone]
        if not tied:
            return item
        self.note(RepairKind.ORPHAN_RESULT, item.source, "Removed ties to a call that is missing.")

        def detach(value: Json) -> None:
            for block in tied:
                part = locate(value, block.path)
                if block.kind is Kind.OPAQUE:
                    text = _as_text(block.parent_id, _ENCODED.sub("", block.text))
                    overwrite(part, self._dialect.model_text(text))
                else:
                    del part["caller"]

        return self._changed(item, detach)

    def _changed(self, item: Item, change: Callable[[Json], None]) -> Item:
        return Item(changed(self._dialect, item.entry, change) or item.entry, item.source)

    def _value(self, item: Item) -> Json:
        """An entry may hold thousands of calls or results, and is parsed once for them all."""
        if item.entry.raw not in self._values:
            self._values[item.entry.raw] = jsonio.loads(item.entry.raw)
        return self._values[item.entry.raw]

    def _edit(self, item: Item, edits: Mapping[int, str | None]) -> Item | None:
        entry = edited(self._dialect, item.entry, edits)
        return Item(entry, item.source) if entry else None

    def _renames(self, pairs: list[_Pair]) -> Iterator[tuple[int, str]]:
        """A new id for each pair, by position, whose id is taken or not allowed."""
        seen: set[str] = set()
        for position, (call, _) in enumerate(pairs if self._dialect.unique_call_ids else ()):
            call_id, source = call.block.call_id, call.item.source
            if call_id and (call_id in seen or self._used_before(call_id, source)):
                self.note(RepairKind.REPEATED_ID, source, "Renamed a repeated call id.")
                yield position, _new_id(call_id, source, position)
            elif (pattern := self._dialect.call_id_pattern) and not pattern.fullmatch(call_id):
                self.note(RepairKind.REPEATED_ID, source, "Renamed a call id that is not allowed.")
                yield position, _new_id(call_id, source, position)
            seen.add(call_id)

    def _without_stray_reasoning(self, model: list[Item]) -> list[Item]:
        while self._dialect.itemised and model and _is_reasoning(model[-1]):
            problem = "Removed reasoning that led to nothing."
            self.note(RepairKind.STRAY_REASONING, model.pop().source, problem)
        return model

    def _rebuilt(
        self, model: list[Item], pairs: list[_Pair], renames: dict[int, str], late: list[_Part]
    ) -> list[Item]:
        """The model's entries, each call followed by its result as the dialect wants."""
        dialect, callers = self._dialect, {item.source: item for item in model}
        answers: defaultdict[int, list[_Draft]] = defaultdict(list)
        new_ids: defaultdict[int, list[tuple[Block, str]]] = defaultdict(list)
        for position, (call, result) in enumerate(pairs):
            source = call.item.source
            answer = self._alone(result) if result else self._missing(call)
            if not answer:
                del callers[source]
                continue
            if call_id := renames.get(position):
                new_ids[source].append((call.block, call_id))
                part = jsonio.copied(dialect.parts(answer.value)[0])
                dialect.rename_call(part, call_id)
                answer = _Draft(dialect.with_parts(answer.value, [part]), answer.source)
            answers[source].append(answer)
        callers |= {source: self._renamed(callers[source], ids) for source, ids in new_ids.items()}
        model = self._without_stray_reasoning(list(callers.values()))
        last = [self._alone(result) for result in late]
        results = [answer for item in model for answer in answers[item.source]] + last
        if results and dialect.results_share_entry:
            whole = [_Draft(self._value(item), item.source, item) for item in model]
            return [self._joined(whole), self._joined(results)]
        own = {item.source: [self._joined([a]) for a in answers[item.source]] for item in model}
        if dialect.itemised:
            ordered = _answered_before_provider_items(model, own)
        else:
            ordered = [each for item in model for each in (item, *own[item.source])]
        return ordered + [self._joined([answer]) for answer in last]

    def _alone(self, result: _Part) -> _Draft:
        item, value = result.item, self._value(result.item)
        if len(item.entry.message.blocks) == 1:
            return _Draft(value, item.source, item)
        part = locate(value, result.block.path)
        return _Draft(self._dialect.with_parts(value, [part]), item.source)

    def _missing(self, call: _Part) -> _Draft | None:
        answer = self._dialect.result_entry(self._value(call.item), call.block, _NO_RESULT)
        done = "Answered" if answer else "Removed"
        self.note(RepairKind.MISSING_RESULT, call.item.source, f"{done} a call that had no result.")
        return _Draft(answer, ADDED) if answer else None

    def _renamed(self, item: Item, new_ids: list[tuple[Block, str]]) -> Item:
        def rename(value: Json) -> None:
            for call, call_id in new_ids:
                self._dialect.rename_call(locate(value, call.path), call_id)

        return self._changed(item, rename)

    def _joined(self, drafts: list[_Draft]) -> Item:
        """One entry with the parts of all."""
        dialect, value = self._dialect, drafts[0].value
        if len(drafts) > 1:
            value = dialect.with_parts(value, [p for d in drafts for p in dialect.parts(d.value)])
        elif drafts[0].item:
            return drafts[0].item
        return Item(make_entry(dialect, value), max(draft.source for draft in drafts))

    def _leftovers(self, rest: list[Item], orphans: list[_Part]) -> list[Item]:
        """Results without a call, as user messages, and all that is not a result."""
        kept = []
        for orphan in orphans:
            source, block = orphan.item.source, orphan.block
            self.note(RepairKind.ORPHAN_RESULT, source, "Turned a result with no call into text.")
            others = (each.text for each in block.attachments if not each.media)
            text = _as_text(block.name or block.call_id, "\n".join([block.text, *others]))
            shown = self._dialect.shown_to_user(self._value(orphan.item), block, text)
            kept.append(Item(injected(make_entry(self._dialect, shown)), source))
        for item in rest:
            blocks = enumerate(item.entry.message.blocks)
            results = {index: None for index, block in blocks if block.kind is Kind.TOOL_RESULT}
            if leftover := self._edit(item, results) if results else item:
                kept.append(leftover)
        return kept


def _as_text(call: str, output: str) -> str:
    return f"[Output of an earlier tool call ({one_line(call, 64)}):]\n{fenced(output)}"


def _new_id(call_id: str, source: int, position: int) -> str:
    return f"{_NOT_IN_ID.sub('_', call_id[:40])}_{source}_{position}"


def _is_spacer(blocks: tuple[Block, ...], index: int) -> bool:
    """Claude itself writes a space between two thinking blocks, and wants it back."""
    around = blocks[index - 1 : index + 2 : 2] if index else ()
    signed = [block for block in around if block.kind is Kind.REASONING and block.signature]
    return bool(blocks[index].text) and len(signed) == 2


def _is_blank(text: str) -> bool:
    return not text or text.isspace()


def _is_blank_result(block: Block) -> bool:
    return block.kind is Kind.TOOL_RESULT and not block.attachments and _is_blank(block.text)


def _is_reasoning(item: Item) -> bool:
    return item.entry.message.blocks[0].kind is Kind.REASONING


def _answered_before_provider_items(
    model: list[Item], answers: dict[int, list[Item]]
) -> list[Item]:
    ordered: list[Item] = []
    reasoning: list[Item] = []
    waiting: list[Item] = []
    for item in model:
        if _is_reasoning(item):
            reasoning.append(item)
            continue
        if is_provider_item(item.entry.message):
            ordered += waiting
            waiting = []
        ordered += [*reasoning, item]
        waiting += answers[item.source]
        reasoning = []
    return ordered + waiting


def _parts(items: list[Item], kind: Kind) -> list[_Part]:
    return [
        _Part(item, block)
        for item in items
        for block in item.entry.message.blocks
        if block.kind is kind
    ]


def _match(calls: list[_Part], results: list[_Part]) -> tuple[list[_Pair], list[_Part]]:
    """Each call with its result, except open ones that have none yet; and the other results."""
    answers = match_results([call.block for call in calls], [result.block for result in results])
    pairs = [
        (call, None if index is None else results[index])
        for call, index in zip(calls, answers, strict=True)
        if index is not None or not call.block.stays_open
    ]
    used = set(answers)
    return pairs, [result for index, result in enumerate(results) if index not in used]
