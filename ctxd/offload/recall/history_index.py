"""The passages of a history, indexed when first searched and kept up with it from then on."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from ctxd.fitting.history import History
from ctxd.messages.model import Block, Kind, Origin
from ctxd.offload.ids import replying_tool
from ctxd.offload.names import context_tool
from ctxd.offload.recall.ranking import Ranking, first_term, spans

# Of one block or saved output.
MOST_INDEXED_CHARACTERS = 2**20

# An answer often lacks the words of its question, so what was said next to a match shares in its
# strength: by the distance in passages.
_NEIGHBOURS = {1: 0.5, -1: 0.35, 2: 0.3, -2: 0.15}
# In a group, a question that names someone is mostly about what they said themselves.
_OTHER_SPEAKERS = 0.7
_SIGNED = re.compile(r"(?:[\[(][^\n]{0,60}?[\])] *)?(\w{2,30})[:：]")
_BATCH = 256
_BYTES_AT_ONCE = 16_000


class Passage(Struct, frozen=True, gc=False):
    """Characters of a block of an entry."""

    index: int
    position: int
    start: int
    stop: int
    # Whether the user or the model said it, as against a call, an output or a host's note.
    is_speech: bool
    # The term for the name of whoever said it, if the message gives one.
    speaker: str


class Found(NamedTuple):
    passage: Passage
    strength: float


class HistoryIndex:
    def __init__(self) -> None:
        self._clear()

    @property
    def held_bytes(self) -> int:
        return self._ranking.held_bytes

    def backlog(self, history: History) -> int:
        """About how many entries a search would have to index first."""
        return len(history) - len(self._ids)

    def advance(self, history: History) -> None:
        """Index a little more of it, though not the last entry, which may be the next query."""
        start = len(self._ids)
        sizes = accumulate(map(len, history.raws[start : start + _BATCH]))
        some = 1 + sum(size < _BYTES_AT_ONCE for size in sizes)
        self._follow(history, min(start + some, len(history) - 1))

    def search(
        self,
        history: History,
        query: Mapping[str, int],
        limit: int,
        *,
        thorough: bool = False,
        neighbours: bool = True,
    ) -> list[Found]:
        """The best first. With `neighbours` it also gives what was said around a match.

        Unless `thorough`, the time is bounded and the last entry, being the query, is left out.
        """
        self._follow(history, len(history) - (not thorough))
        passages, matches = self._ranking.passages, self._ranking.best(query, limit, thorough)
        own = {number: strength for number, strength in matches if number not in self._abandoned}
        strengths = dict(own)
        for number, strength in own.items():
            for distance, share in _NEIGHBOURS.items() if passages[number].is_speech else ():
                near = number + distance
                if (neighbours or near in own) and self._is_other_speech(near, number):
                    strengths[near] = strengths.get(near, 0) + share * strength
        if any(passages[number].speaker in query for number in strengths):
            for number in strengths:
                if passages[number].speaker and passages[number].speaker not in query:
                    strengths[number] *= _OTHER_SPEAKERS
        ranked = sorted(strengths, key=lambda number: (-strengths[number], -number))
        return [Found(passages[number], strengths[number]) for number in ranked]

    def _is_other_speech(self, near: int, number: int) -> bool:
        passages = self._ranking.passages
        if not 0 <= near < len(passages) or near in self._abandoned:
            return False
        return passages[near].is_speech and passages[near].index != passages[number].index

    def _clear(self) -> None:
        self._ranking: Ranking[Passage] = Ranking()
        self._ids: list[bytes] = []
        # The number of each entry's first passage, and the passages of other branches.
        self._firsts: list[int] = []
        self._abandoned: set[int] = set()

    def _follow(self, history: History, length: int) -> None:
        ids = self._ids
        both = range(min(len(ids), len(history)))
        shared = bisect_left(both, True, key=lambda index: ids[index] != history.ids[index])
        if shared < len(ids):
            self._abandoned.update(range(self._firsts[shared], len(self._ranking.passages)))
            del ids[shared:], self._firsts[shared:]
            if len(self._abandoned) > len(self._ranking.passages) // 4:
                self._clear()
        term_for = cache(first_term)
        for start in range(len(self._ids), length, _BATCH):
            batch, firsts = list[tuple[Passage, str]](), []
            for index in range(start, min(start + _BATCH, length)):
                firsts.append(len(self._ranking.passages) + len(batch))
                batch += _passages(history, index, term_for)
            self._ranking.add(batch)
            self._firsts += firsts
            self._ids += history.ids[start : start + len(firsts)]


def _passages(
    history: History, index: int, term_for: Callable[[str], str]
) -> Iterator[tuple[Passage, str]]:
    entry = history.entries[index]
    for position, block in enumerate(() if entry.redacted else entry.message.blocks):
        if _is_searchable(block):
            is_speech = block.kind is Kind.TEXT and block.origin in (Origin.USER, Origin.MODEL)
            text = block.text[:MOST_INDEXED_CHARACTERS]
            signed = _SIGNED.match(text) if is_speech else None
            name = (entry.message.name or (signed[1] if signed else "")) * is_speech
            for start, stop in spans(text):
                words = text[start:stop]
                if block.kind is Kind.TOOL_CALL:
                    words = words.replace("\\n", " ").replace("\\t", " ")
                passage = Passage(index, position, start, stop, is_speech, term_for(name))
                yield passage, f"{entry.message.name} {words}" if is_speech else words


def _is_searchable(block: Block) -> bool:
    """The context tools' own calls and replies would only echo a search."""
    if block.kind is Kind.TOOL_CALL:
        return not context_tool(block.name)
    if block.kind is Kind.TOOL_RESULT:
        return not replying_tool(block.text)
    return block.kind is Kind.TEXT and not block.ephemeral
