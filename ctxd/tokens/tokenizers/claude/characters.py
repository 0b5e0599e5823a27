"""How Claude normalises and classes characters.

Classes and case come from a shipped table, so a count does not move with Python's Unicode version.
"""

import re
import unicodedata
from enum import StrEnum

import msgspec
from msgspec import Struct

from ctxd.messages.jsonio import well_formed
from ctxd.tokens.tokenizers.shipped import read_shipped


class Kind(StrEnum):
    """Any other character, such as an ideograph, an emoji or an ASCII digit, takes no marker."""

    LETTER = "w"
    # Punctuation, symbols and the like: marked on a side that touches a space.
    SYMBOL = "p"
    # A variation selector is marked like a symbol, but belongs to the character before it.
    SELECTOR = "v"
    # These two are marked like symbols only in a run that is all of one kind.
    DECIMAL = "d"
    OTHER_NUMBER = "n"


class Characters(Struct, frozen=True):
    # The first and last code point of each stretch of a kind.
    ranges: dict[Kind, list[tuple[int, int]]]
    capitals: frozenset[str]
    lower_case: dict[str, str]

    def pattern(self, kind: Kind) -> str:
        spans = (f"{re.escape(chr(low))}-{re.escape(chr(high))}" for low, high in self.ranges[kind])
        return f"[{''.join(spans)}]"

    def kinds(self) -> str:
        """The kind of each character of the basic plane, or a space, as a translation table."""
        table = [" "] * 0x10000
        for kind, ranges in self.ranges.items():
            for low, high in ranges:
                table[low : high + 1] = [kind] * (high + 1 - low)
        return "".join(table)


def shipped_characters() -> Characters:
    return msgspec.json.decode(read_shipped("claude-characters.json"), type=Characters)


_CONTROLS = "".join(map(chr, [*range(0x01, 0x09), *range(0x0B, 0x20), *range(0x7F, 0xA0)]))
_SPACES = r"\x00\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f"
_ASCII_CLEANUP = str.maketrans("\0", " ", _CONTROLS)
_CONTROL = re.compile(f"[{_CONTROLS}]")
_LIKE_SPACE = re.compile(f"[{_SPACES}]")
_PRIVATE_USE = re.compile(r"[\ue000-\uf8ff]")
_UNUSUAL = re.compile(rf"[{_CONTROLS}{_SPACES}\u0e4d\ud800-\uf8ff]")
_MANY_MARKS = re.compile(r"[^\w\x00-\x7f]{128}")
_CURLY_QUOTES = {"\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"'}


def normalise(text: str, fold_quotes: bool) -> str:
    """The text as Claude sees it. Tab and newline are the only control characters left."""
    if text.isascii():
        return text.translate(_ASCII_CLEANUP)
    if not unicodedata.is_normalized("NFC", text):
        # Sorting combining marks takes quadratic time: break up absurd runs of them with a
        # character that is dropped below.
        text = unicodedata.normalize("NFC", _MANY_MARKS.sub("\\g<0>\x01", text))
    if _UNUSUAL.search(text):
        text = _CONTROL.sub("", well_formed(text))
        # The Thai vowel SARA AM is composed too, which NFC does not do.
        text = text.replace("\u0e4d\u0e32", "\u0e33")
        text = _LIKE_SPACE.sub(" ", _PRIVATE_USE.sub("", text))
    if fold_quotes:
        for curly, straight in _CURLY_QUOTES.items():
            text = text.replace(curly, straight)
    return text
