"""Blind edits: those that replace text which the model had seen, and would no longer have seen.

A model can write the old text of an edit only if that text is in its window.
"""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

from ctxd.errors import InvalidArgument
from ctxd.fitting.exchanges import exchanges
from ctxd.fitting.file_use import Access, FileTools
from ctxd.fitting.history import History
from ctxd.fitting.view import View
from ctxd.fitting.working_set.replacements import replacements
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Entry

# A shorter line, such as a closing brace, could be anywhere.
_TELLING = 12
# Each line is a search of the whole history.
_MOST_LINES_IN_A_TURN = 2000


class Line(NamedTuple):
    text: str
    # The newest entry that held it.
    source: int


class Edits:
    """The edits of a whole history."""

    def __init__(self, history: History, tools: FileTools) -> None:
        self._history, self._tools = history, tools
        self._texts: dict[bytes, str] = {}
        texts = [self.text_of(entry) for entry in history.entries]
        self._whole, self._ends = "".join(texts), [0, *accumulate(map(len, texts))]

    def in_reply_to(self, sent: int) -> list[list[Line]]:
        """For each edit in the reply to so many entries: its old lines that those entries hold."""
        found, left = [], _MOST_LINES_IN_A_TURN
        for old in self._replaced(sent):
            lines = [line for line in map(str.strip, old.split("\n")) if len(line) >= _TELLING]
            places = {line: self._whole.rfind(line, 0, self._ends[sent]) for line in lines[:left]}
            left -= len(lines[:left])
            seen = {line: at for line, at in places.items() if at >= 0}
            if seen:
                found.append([Line(t, bisect_right(self._ends, at) - 1) for t, at in seen.items()])
        return found

    def unseen(self, edit: list[Line], view: View) -> Line | None:
        """The first of an edit's lines that a view does not show."""
        texts = [self.text_of(item.entry) for item in reversed(view.items)]
        return next((line for line in edit if not any(line.text in text for text in texts)), None)

    def text_of(self, entry: Entry) -> str:
        if entry.identity not in self._texts:
            blocks = (each for b in entry.message.blocks for each in (b, *b.attachments))
            self._texts[entry.identity] = "".join(f"{t}\n" for b in blocks for t in _readable(b))
        return self._texts[entry.identity]

    def _replaced(self, sent: int) -> Iterator[str]:
        if sent >= len(self._history):
            return
        for exchange in exchanges(self._history, self._history.step_of(sent), self._tools):
            paths = {use.path: None for use in exchange.files if use.access is not Access.READ}
            olds = [each.old for path in paths for each in replacements(exchange, path)]
            yield "\n".join(olds)


def _readable(block: Block) -> Iterator[str]:
    """Arguments, and some tools' output, hold their text escaped inside JSON."""
    yield block.text
    if block.text.startswith(("{", "[")) and "\\" in block.text:
        with suppress(InvalidArgument):
            yield from _strings(jsonio.loads(block.text))


def _strings(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            yield value
        elif isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
