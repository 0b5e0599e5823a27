"""Keeps each block at the position that it had when its entry was stored.

Plans and the ids in stubs name a block by its position. A later ctxd may split or order an entry's
blocks otherwise, so the store keeps the entry's layout: each block's path in the host's JSON.
"""

from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from msgspec.structs import replace

from ctxd.messages.model import Block, Entry, JsonPath, Kind

Layout = tuple[JsonPath, ...]


def layout_of(entry: Entry) -> Layout:
    return tuple([block.path for block in entry.message.blocks])


def as_stored(entry: Entry, identity: bytes, layout: Layout) -> Entry:
    if layout_of(entry) != layout:
        entry = _arranged(entry, [Block(Kind.OPAQUE, path) for path in layout], attrgetter("path"))
    return entry if entry.identity == identity else replace(entry, identity=identity)


def respelled(known: Entry, entry: Entry) -> Entry:
    """Other bytes for a known entry, which keeps its identity and its blocks' positions."""
    if known.rearranged:
        entry = _arranged(entry, known.message.blocks, attrgetter("kind", "text"))
    return entry if entry.identity == known.identity else replace(entry, identity=known.identity)


def is_gap(block: Block) -> bool:
    """Whether the block only holds the position of one that is no longer there."""
    return block.kind is Kind.OPAQUE and not (block.text or block.media)


def _arranged(entry: Entry, order: Sequence[Block], key: Callable[[Block], Hashable]) -> Entry:
    """Blocks that `order` does not have come last."""
    rest, blocks = list(entry.message.blocks), []
    for wanted in order:
        at = next((i for i, block in enumerate(rest) if key(block) == key(wanted)), None)
        blocks.append(Block(Kind.OPAQUE, wanted.path) if at is None else rest.pop(at))
    message = replace(entry.message, blocks=(*blocks, *rest))
    return replace(entry, message=message, rearranged=True)
