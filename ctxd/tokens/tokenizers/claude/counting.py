"""Counts text for Claude, a word and a gap at a time.

No vocabulary piece crosses the edge of a word, so each distinct word, and each distinct gap between
two words, is tiled once and remembered. Contractions are the one exception, and are corrected for.
"""

import re
from functools import partial
from threading import Condition, Lock

import msgspec
from cachetools import LRUCache, cached
from msgspec import Struct

from ctxd.caller import tenant_key
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizers.base import Tokenizer
from ctxd.tokens.tokenizers.claude.characters import Kind, normalise, shipped_characters
from ctxd.tokens.tokenizers.claude.marking import BEGIN, END, WORD, TextMarker
from ctxd.tokens.tokenizers.claude.tiling import Memo, Tiler
from ctxd.tokens.tokenizers.shipped import read_shipped
from ctxd.tokens.tokenizers.slicing import slices

# Groups of digits, ideographs, Hangul and emoji take no markers and join no neighbour in a piece.
_STANDALONE = re.compile("([0-9]{1,3}|[\u4e00-\u9fff\uac00-\ud7a3\U00010000-\U0010ffff]+)")
# Letters that NFC turns into a letter and a combining mark.
_DECOMPOSING = "[\u0958-\u095f\u09dc-\u09df\u0a33-\u0a5e\u0b5c\u0b5d\u0f43-\u0f69\ufb1d-\ufb4e]"
# A longer stretch without a boundary is cut, which may cost two tokens.
_LONGEST_RUN = 3 << 16
# Enough of what precedes an apostrophe to tell whether it takes a marker.
_LOOK_BACK = 16
# Pairs of a tenant and a vocabulary whose words are remembered.
_MOST_COUNTERS = 8


class Vocabulary(Struct, frozen=True):
    pieces: list[str]
    # In hexadecimal: the first bytes of characters that have no piece.
    byte_prefixes: frozenset[str]
    fold_quotes: bool
    # The length from which an all-capital word is a marker and lower case, if there is one.
    caps_from: int | None


class ClaudeTokenizer(Tokenizer):
    """Counts what a text adds to a request when it is the whole of a user message.

    So newlines at its end are mostly free, since they merge with the two that close a message.
    `framed` is for the models whose message opens with a word beginning, which stands for a space.
    """

    def __init__(self, name: str, vocabulary: str, *, framed: bool) -> None:
        super().__init__(name, Accuracy.EXACT)
        self._vocabulary = vocabulary
        self._framed = framed

    def _count_unseen(self, texts: list[str]) -> list[int]:
        counter = _counter(self._vocabulary)
        return [counter.count(text, self._framed) for text in texts]


class _Tables:
    """What is built from a vocabulary, and owes nothing to the texts that were counted."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        characters = shipped_characters()
        self.fold_quotes = vocabulary.fold_quotes
        self.marker = TextMarker(characters, vocabulary.caps_from)
        self.tiler = Tiler(vocabulary.pieces, vocabulary.byte_prefixes)
        letter = characters.pattern(Kind.LETTER)
        # Written so, and not with `+`, `re` skips to the next letter in a tighter loop.
        self.word = re.compile(f"({letter}{letter}*)")
        self.contraction = re.compile(f"'(s|t|d|m|ll|re|ve)(?!{letter})")
        # Cuts that change neither normalisation nor markers.
        self.boundary = re.compile(
            rf"(?:(?<={letter})(?<=\w)(?<!{_DECOMPOSING})|(?<=[0-9]))[\n -/:-@\[-`{{-~]"
            r"|(?<=\n)[!-~]|(?<=[\u4e00-\u9fff]).|(?<=[\uac00-\ud7a3])[ \uac00-\ud7a3]"
        )


class _Counter:
    """One tenant's, since a quick count would show which words another has sent."""

    def __init__(self, tables: _Tables) -> None:
        self._tables = tables
        # No memo refers back to `self`, so that they are freed as soon as it is dropped.
        characters = Memo(tables.tiler.character_cost)
        self._tile = tile = partial(tables.tiler.cost, alone=characters)

        def fragment_cost(fragment: str) -> int:
            if not _STANDALONE.match(fragment):
                return tile(tables.marker.gap(fragment))
            return 1 if fragment.isascii() else sum(map(characters.__getitem__, fragment))

        self._fragments = fragments = Memo(fragment_cost)
        self._gaps = Memo(lambda gap: _gap_cost(WORD + gap + WORD, fragments))
        self._words = Memo(lambda word: tile(tables.marker.word(word)))

    def count(self, text: str, framed: bool) -> int:
        total, position, before = 0, 0, ""
        for raw in slices(text, self._tables.boundary, _LONGEST_RUN):
            part = normalise(raw, self._tables.fold_quotes)
            if position + len(raw) == len(text):
                body = part.rstrip("\n")
                if newlines := len(part) - len(body):
                    total += self._fragments["\n" * (newlines + 2)] - 1
                part = body
            if framed and not position:
                if raw.startswith(" ") and not part.startswith("  "):
                    part = part[1:]
                before = self._opening(part)
            total += self._slice_cost(part, before)
            before = WORD if self._tables.word.match(part[-1:]) else ""
            position += len(raw)
        return total

    def _opening(self, text: str) -> str:
        """How the word beginning that opens the message is written before `text`."""
        if text.startswith(" "):
            return ""
        return " " if text.startswith("'") and self._tables.word.match(text, 1, 2) else BEGIN

    def _slice_cost(self, text: str, before: str) -> int:
        parts = self._tables.word.split(text)
        if len(parts) == 1:
            return _gap_cost(before + text, self._fragments)
        return (
            _gap_cost(before + parts[0] + WORD, self._fragments)
            + sum(map(self._words.__getitem__, parts[1::2]))
            + sum(map(self._gaps.__getitem__, parts[2:-1:2]))
            + _gap_cost(WORD + parts[-1], self._fragments)
            - self._saved_by_contractions(text)
        )

    def _saved_by_contractions(self, text: str) -> int:
        """In "it's" the apostrophe begins the suffix, unless a symbol before it claims it."""
        saved = 0
        for found in self._tables.contraction.finditer(text):
            before = text[max(0, found.start() - _LOOK_BACK) : found.start()]
            if self._tables.word.match(before[-1:]) or not self._tables.marker.ends(before):
                saved += 1 + self._words[found[1]] - self._tile(found[0] + END)
        return saved


def _gap_cost(gap: str, fragments: Memo) -> int:
    return sum(map(fragments.__getitem__, _STANDALONE.split(gap)))


@cached({}, condition=Condition())
def _tables(vocabulary: str) -> _Tables:
    return _Tables(msgspec.json.decode(read_shipped(f"{vocabulary}.json"), type=Vocabulary))


@cached(LRUCache(_MOST_COUNTERS), tenant_key, lock=Lock())
def _counter(vocabulary: str) -> _Counter:
    return _Counter(_tables(vocabulary))


def forget_words() -> None:
    _counter.cache_clear()
