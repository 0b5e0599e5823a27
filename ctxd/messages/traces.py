"""Hashes by which an erased message is known again, in whatever spelling or dialect it comes.

They are of its lines, since hosts join, wrap and split blocks but leave lines alone.
"""

import re
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from typing import Any

from blake3 import blake3
from msgspec import Struct

from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Entry, Kind

# Shorter texts are too common to show that one message is a copy of another.
TELLING_LENGTH = 12

# Hosts wrap what they add to a block for one turn in an element.
_ELEMENT = re.compile(r"<([a-z][\w-]{0,40})(?: [^<>\n]{0,200})?>")


class BlockTrace(Struct, frozen=True, array_like=True):
    call_id: bytes
    # Its lines that no other message had, outside the elements that a host may take away.
    lines: tuple[bytes, ...]


class Trace(Struct, frozen=True):
    # What its tombstone says.
    text: str
    step: int
    # All its lines, if together they are telling.
    lines: tuple[bytes, ...]
    blocks: tuple[BlockTrace, ...]


def trace_of(entry: Entry, text: str, step: int, common: Set[bytes]) -> Trace:
    """`common` has the lines of the messages that stay."""
    blocks = [block for block in entry.message.blocks if not block.ephemeral]
    whole = {line for block in blocks for line in _lines(_texts(block))}
    is_telling = sum(map(len, whole)) >= TELLING_LENGTH
    own = []
    for block in blocks:
        core = _hashes(_lines(map(_without_elements, _texts(block)))) - common
        if lines := core or _hashes(_lines(_texts(block))) - common:
            own.append(BlockTrace(_call_of(block), tuple(sorted(lines))))
    return Trace(text, step, tuple(sorted(_hashes(whole))) * is_telling, tuple(own))


def lines_in(entry: Entry) -> set[bytes]:
    """The hashes of its lines, in each way that it can be read."""
    blocks = entry.message.blocks
    texts = {text for block in blocks for text in (block.text, *_texts(block))}
    return _hashes(_lines(texts | set(map(_without_elements, texts))))


def hashes_of_lines(text: str) -> set[bytes]:
    return _hashes(_lines([text]))


def matching(traces: Iterable[Trace], entry: Entry, step: int) -> Trace | None:
    """A later message that lacks any line, such as a file read again without its secret, is new."""
    lines, calls = lines_in(entry), set(map(_call_of, entry.message.blocks)) - {b""}
    for trace in traces:
        if trace.lines and lines.issuperset(trace.lines):
            return trace
        for block in trace.blocks if step <= trace.step else ():
            # Hosts cut old output short, and some dialects send each result apart.
            is_cut_short = block.call_id in calls and not lines.isdisjoint(block.lines)
            if is_cut_short or lines.issuperset(block.lines):
                return trace
    return None


def _call_of(block: Block) -> bytes:
    is_result = block.kind is Kind.TOOL_RESULT
    return _hash(f"{is_result} {block.call_id}") if block.call_id else b""


def _texts(block: Block) -> list[str]:
    """Dialects space JSON differently, so that is read as its values."""
    texts = [block.text]
    if block.text.lstrip().startswith(("{", "[")):
        with suppress(InvalidArgument):
            texts = list(_values(jsonio.loads(block.text)))
    texts += [block.media.data or block.media.url] if block.media else []
    return texts + [text for attachment in block.attachments for text in _texts(attachment)]


def _values(value: Any) -> Iterator[str]:
    waiting = [value]
    for each in waiting:
        if isinstance(each, dict | list):
            waiting += each.values() if isinstance(each, dict) else each
        else:
            yield str(each)


def _without_elements(text: str) -> str:
    pieces, done, unclosed = [], 0, set()
    for tag in _ELEMENT.finditer(text):
        if tag.start() >= done and tag[1] not in unclosed:
            end = text.find(f"</{tag[1]}>", tag.end())
            if end < 0:
                unclosed.add(tag[1])
            else:
                pieces.append(text[done : tag.start()])
                done = end + len(f"</{tag[1]}>")
    return "\n".join([*pieces, text[done:]])


def _lines(texts: Iterable[str]) -> set[str]:
    return {line.strip() for text in texts for line in text.splitlines()} - {""}


def _hashes(lines: Iterable[str]) -> set[bytes]:
    return set(map(_hash, lines))


def _hash(text: str) -> bytes:
    return blake3(jsonio.utf8(text)).digest(8)
