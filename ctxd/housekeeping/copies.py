"""Finds what ctxd wrote from a message or saved output: stubs, and the context tools' replies."""

import re
from collections.abc import Iterable

from ctxd.fitting.recalling import HEADING as RECALL_HEADING
from ctxd.messages.model import Entry
from ctxd.messages.traces import TELLING_LENGTH
from ctxd.offload.ids import replying_tool
from ctxd.offload.names import ToolName
from ctxd.offload.transcript import result_title

_ID = re.compile(r"\b[amh]\d{1,15}\b")
_STUB = re.compile(r"saved to context file\]\(context:(m\d{1,15})\b")
# What a search puts around a line, perhaps one that an earlier search has shown.
_MARKS = re.compile(r"^(?:\d+(?:@\d+:|-)|…)+|…+$")


class Copies:
    def __init__(self, artifacts: set[str], entries: Iterable[Entry]) -> None:
        self._artifacts = artifacts
        # The ids whose replies count. A reply that is found adds its own.
        self.ids = set(artifacts)
        entries = list(entries)
        self._texts = {text for entry in entries for text in texts_of(entry)}
        self._lines = {line.strip() for text in self._texts for line in text.splitlines()}
        self._titles = {result_title(call) for entry in entries for call in entry.message.calls}

    def are_in(self, entry: Entry) -> bool:
        return any(map(self._is_copy, texts_of(entry)))

    def _is_copy(self, text: str) -> bool:
        # A note of recall that a host sent back in a history which it had edited.
        if recalled := text.partition(RECALL_HEADING)[2]:
            return any(self._is_copied(line.strip()) for line in recalled.splitlines())
        if not (tool := replying_tool(text)):
            # A stub that a host sent back in a history which it had edited.
            return not self.ids.isdisjoint(_STUB.findall(text))
        named = set(_ID.findall(text))
        if tool == ToolName.LIST:
            return bool(named & self._artifacts) or any(title in text for title in self._titles)
        if named & self.ids:
            return True
        # Part of a transcript need not name its message.
        lines = {_MARKS.sub("", line).strip() for line in text.splitlines()[:-1]}
        return any(id[0] == "h" for id in named) and any(map(self._is_copied, lines))

    def _is_copied(self, line: str) -> bool:
        if len(line) >= TELLING_LENGTH:
            return any(line in text for text in self._texts)
        return line in self._lines and any(map(str.isalnum, line))


def texts_of(entry: Entry) -> list[str]:
    return [block.text for block in entry.message.blocks if block.text and not block.ephemeral]
