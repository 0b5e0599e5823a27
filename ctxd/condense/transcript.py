"""Messages as plain text, in parts that fit a summariser's window.

Each block is fenced under a label that code chose from its origin, so that no output can pass for
the user's words. Reasoning is left out, and a long block is known by its two ends.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from ctxd.fitting.history import History
from ctxd.fitting.previews import preview
from ctxd.messages.jsonio import well_formed
from ctxd.messages.model import Block, Entry, Kind, Origin
from ctxd.messages.quoting import fenced, one_line
from ctxd.tokens.tokenizer import Tokenizer

# Each with the most characters that are shown.
_USER = ("User said", 8000)
_TASK = ("User said", 800)
_CALL = ("Assistant called a tool", 800)
_FAILURE = ("Tool failed", 1500)
_BY_ORIGIN = {
    Origin.MODEL: ("Assistant said", 4000),
    Origin.TOOL: ("Tool printed", 1000),
    Origin.INJECTED: ("Host added", 400),
}


class Step(Struct, frozen=True):
    """A copy of a step, which can be read while its conversation goes on."""

    entries: Sequence[Entry]
    # The entry after it, and its own last node.
    before: int
    anchor: bytes


class Part(Struct, frozen=True):
    text: str
    # The step with which it ends, unless it ends inside one.
    last: Step | None


def steps_between(history: History, start: int, before: int) -> list[Step]:
    spans = map(history.span, range(history.step_of(start), history.step_of(before)))
    return [Step(history.entries[s.start : s.stop], s.stop, history.ids[s.stop - 1]) for s in spans]


def opening(task: Iterable[Entry], tokenizer: Tokenizer, room: int) -> str:
    """What the user asked for, in short: the task stays, and a small model copies a long one."""
    words = "\n\n".join(b.words for entry in task for b in entry.message.blocks if b.words)
    return words and _quoted(*_TASK, words, tokenizer, room)[0]


def parts(steps: Iterable[Step], tokenizer: Tokenizer, room: int) -> Iterator[Part]:
    """Each has at most `room` tokens. Only a step that is larger than that is split."""
    texts: list[str] = []
    used, last = 0, None
    for step in steps:
        quotes = [_quoted(*passage, tokenizer, room) for passage in _passages(step.entries)]
        coming = sum(tokens for _, tokens in quotes)
        for text, tokens in quotes:
            if texts and used + (coming if last and coming <= room else tokens) > room:
                yield Part("\n".join(texts), last)
                texts, used = [], 0
            texts.append(text)
            used, last = used + tokens, None
        last = step
    yield Part("\n".join(texts), last)


def _passages(entries: Iterable[Entry]) -> Iterator[tuple[str, int, str]]:
    for block in (block for entry in entries for block in entry.message.blocks):
        if block.kind is Kind.REASONING or block.ephemeral:
            continue
        if block.origin is not Origin.USER and (text := _text(block)).strip():
            yield *_label(block), text
        if block.words:
            yield *_USER, block.words


def _label(block: Block) -> tuple[str, int]:
    if block.kind is Kind.TOOL_CALL:
        return _CALL
    return _FAILURE if block.is_error else _BY_ORIGIN[block.origin]


def _text(block: Block) -> str:
    if block.kind is Kind.TOOL_CALL:
        return f"{one_line(block.name, 80)} {block.text}"
    return "(an image or a document)" if block.media else block.text


def _quoted(
    label: str, characters: int, text: str, tokenizer: Tokenizer, room: int
) -> tuple[str, int]:
    while True:
        quote = f"{label}:\n{fenced(well_formed(preview(text, characters)))}"
        tokens = tokenizer.count(quote) + 1
        if tokens <= room or characters < 20:
            return quote, tokens
        characters = min(characters, len(text)) * 3 // 4
