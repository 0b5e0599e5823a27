"""Keeps the user and the model taking turns, for servers that refuse two messages in one role.

Text only ever joins the end of what comes before it, so the prompt cache keeps all up to there.
"""

from collections.abc import Callable, Iterable, Iterator

from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.dialects.parts import PARAGRAPH, cache_markers, locate
from ctxd.messages.entries import changed, edited, make_entry, note_entry
from ctxd.messages.model import Block, Entry, Json, Kind, Message, Role
from ctxd.messages.repair import ADDED, Item

_JOINABLE = (Kind.TEXT, Kind.TOOL_RESULT)
_BRIDGE = "(no reply)"


def alternating(
    dialect: Dialect, items: Iterable[Item], may_join: Callable[[Item], bool], *, beside: bool
) -> list[Item]:
    """The items, where two that clash are mended if `may_join` holds for either.

    `beside` allows text next to results in their message. Otherwise it goes into the last result,
    or, if it is the user's own or is more than text, after a short message from the model.
    """
    result: list[Item] = []
    for item in items:
        last = result[-1] if result else None
        if not (last and _clash(dialect, last, item) and (may_join(last) or may_join(item))):
            result.append(item)
        elif entry := _joined(dialect, last.entry, item.entry, beside=beside):
            pieces = (*(last.pieces or (last,)), *(item.pieces or (item,)))
            result[-1] = Item(entry, max(last.source, item.source), pieces=pieces)
        else:
            result += [bridge(dialect), item]
    return result


def plainly(dialect: Dialect, items: Iterable[Item]) -> Iterator[Item]:
    """The items for a template that knows only the user, the model and results.

    A system message becomes a note, and what stands beside results becomes a message after them.
    """
    for item in items:
        blocks = item.entry.message.blocks
        results = {at: None for at, block in enumerate(blocks) if block.kind is Kind.TOOL_RESULT}
        if item.entry.message.role is Role.SYSTEM and _is_text(item.entry.message):
            yield Item(note_entry(dialect, PARAGRAPH.join(b.text for b in blocks)), item.source)
        elif 0 < len(results) < len(blocks):
            others = {at: None for at in range(len(blocks)) if at not in results}
            halves = (edited(dialect, item.entry, removed) for removed in (others, results))
            yield from (Item(half, item.source) for half in halves if half)
        else:
            yield item


def bridge(dialect: Dialect) -> Item:
    """What takes the model's turn where it has none."""
    return Item(make_entry(dialect, dialect.model_entry(_BRIDGE)), ADDED)


def before_joined(dialect: Dialect, entry: Entry, openings: tuple[str, ...]) -> Entry | None:
    """The entry as it was before a text that starts with one of the openings was joined to it."""
    blocks = [block for block in entry.message.blocks if not block.ephemeral]
    for index, block in enumerate(blocks):
        text = PARAGRAPH + block.text
        found = [at for each in openings if (at := text.find(PARAGRAPH + each)) >= 0]
        if (
            found
            and not entry.message.from_model
            and block.kind in _JOINABLE
            and not block.attachments
        ):
            return _cut_off(dialect, entry, blocks[index:], text[len(PARAGRAPH) : min(found)])
    return entry


def _cut_off(dialect: Dialect, entry: Entry, blocks: list[Block], kept: str) -> Entry | None:
    is_kept = bool(kept) or blocks[0].kind is Kind.TOOL_RESULT

    def change(value: Json) -> None:
        if is_kept:
            dialect.replace(value, blocks[0], kept)
        dialect.remove(value, blocks[is_kept:])

    return changed(dialect, entry, change)


def _clash(dialect: Dialect, first: Item, second: Item) -> bool:
    before, after = first.entry.message, second.entry.message
    if after.from_model:
        can_merge = dialect.calls_share_entry or _is_text(before)
        return before.from_model and can_merge and not dialect.itemised
    return after.opens_turn and (before.opens_turn or bool(before.results))


def _is_text(message: Message) -> bool:
    return all(block.kind is Kind.TEXT for block in message.blocks)


def _joined(dialect: Dialect, first: Entry, second: Entry, *, beside: bool) -> Entry | None:
    value, other = jsonio.loads(first.raw), jsonio.loads(second.raw)
    lasting = [block for block in first.message.blocks if not block.ephemeral]
    last = lasting[-1]
    if last.kind is Kind.TOOL_RESULT and not (beside and dialect.results_share_entry):
        text = PARAGRAPH.join(block.text for block in second.message.blocks)
        is_note = _is_text(second.message) and not second.message.from_user
        has_place = is_note and dialect.answer_with(value, last, text)
        return make_entry(dialect, value) if has_place else None
    opening = second.message.blocks[0]
    if dialect.content_may_be_text and _is_plain(last) and _is_plain(opening):
        # The result must not depend on whether the host spells a text as a string or as a part.
        markers = cache_markers(dialect.parts(other)[:1])
        dialect.replace(value, last, last.text + PARAGRAPH + opening.text)
        dialect.remove(other, [opening])
        if markers and isinstance(part := locate(value, last.path), dict):
            part |= markers
        if len(second.message.blocks) == 1:
            return make_entry(dialect, value)
    return make_entry(dialect, dialect.joined(value, other))


def _is_plain(block: Block) -> bool:
    is_content = block.path[:1] == ("content",)
    return block.kind is Kind.TEXT and is_content and not (block.ephemeral or block.cites)
