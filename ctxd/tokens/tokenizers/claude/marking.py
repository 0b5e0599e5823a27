"""Writes Claude's markers into words and into the gaps between them."""

import re

from ctxd.tokens.tokenizers.claude.characters import Characters, Kind

# Control characters, which normalised text cannot hold.
BEGIN, END, SHIFT, CAPS = "\x01\x02\x03\x04"
# Stands for the word beside a gap.
WORD = "a"

_SPACES = re.compile("( +)")
_NUMBERS = Kind.DECIMAL + Kind.OTHER_NUMBER
_ALWAYS_MARKED = Kind.LETTER + Kind.SYMBOL + Kind.SELECTOR


class TextMarker:
    def __init__(self, characters: Characters, caps_from: int | None) -> None:
        self._kinds = characters.kinds()
        self._capitals = characters.capitals
        self._lower_case = str.maketrans(characters.lower_case)
        self._caps_from = caps_from

    def word(self, word: str) -> str:
        """Title case and long all-capital words become a marker and lower case; others stay."""
        if word[0] in self._capitals and "ẞ" not in word:
            if self._capitals.isdisjoint(word[1:]):
                return SHIFT + BEGIN + word.translate(self._lower_case) + END
            if self._caps_from and len(word) >= self._caps_from and self._capitals.issuperset(word):
                return CAPS + BEGIN + word.translate(self._lower_case) + END
        return BEGIN + word + END

    def gap(self, gap: str) -> str:
        """Marks text that has no letters, except for a `WORD` at either end, which is taken off.

        A symbol begins after any spaces and ends before a single one. A single space between an
        end and a beginning is implied by them, and is not written.
        """
        parts = _SPACES.split(gap)
        for at in range(1, len(parts), 2):
            end = END if parts[at] == " " and self.ends(parts[at - 1]) else ""
            begin = BEGIN if self._begins(parts[at + 1]) else ""
            parts[at] = end + begin if end and begin else end + parts[at] + begin
        marked = "".join(parts)
        if gap.startswith(WORD):
            marked = marked[1:].removeprefix(END)
        if gap.endswith(WORD):
            marked = marked[:-1].removesuffix(BEGIN)
        return marked

    def ends(self, text: str) -> bool:
        """Whether the last character takes an end marker before a space."""
        kind = text[-1:].translate(self._kinds)
        if not kind or kind not in _NUMBERS:
            return bool(kind) and kind in _ALWAYS_MARKED
        kinds = text.translate(self._kinds)
        run = kinds[len(kinds.rstrip(_NUMBERS + Kind.SELECTOR)) :]
        return len(set(run.lstrip(Kind.SELECTOR))) == 1

    def _begins(self, text: str) -> bool:
        # A lone quote that opens a word is the exception among symbols.
        if not text or text == "'" + WORD:
            return False
        kind = text[0].translate(self._kinds)
        if kind not in _NUMBERS:
            return kind in _ALWAYS_MARKED
        return not text.translate(self._kinds).lstrip(kind).startswith((*_NUMBERS, Kind.SELECTOR))
