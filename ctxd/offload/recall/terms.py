"""Turns text into the terms that are indexed and searched for.

A word gives the start of its stem, which also joins the forms of words in languages whose stemmer
is not used. An identifier gives itself and its parts. A script that is written without spaces gives
its characters and their pairs.
"""

import re
import string
import unicodedata
from collections.abc import Iterator

import regex
import Stemmer

from ctxd.messages import jsonio
from ctxd.offload.recall.common_words import COMMON_CHARACTERS, COMMON_WORDS, IRREGULAR_FORMS

_STEM_LETTERS = 6
_LONGEST_WORD = 80
# Normalising sorts each run of combining marks, in quadratic time.
_SLICE = 500

_SEPARATORS = bytes(set(range(128)) - set(f"{string.ascii_letters}{string.digits}_".encode()))
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_RUNS = regex.compile(rf"({_UNSPACED}+)|([[\p{{L}}\p{{M}}\p{{N}}_]--{_UNSPACED}]+)", regex.V1)
# A syllable or a letter says too little by itself.
_MEANINGFUL = regex.compile(r"[\p{Han}\p{Hangul}]")
_PARTS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_ACCENTS = re.compile("[\u0300-\u036f]")
_BREAKS = re.compile(f"[{COMMON_CHARACTERS}]")
# By the first word of a letter's Unicode name.
_LANGUAGES = {"CYRILLIC": "russian", "GREEK": "greek", "ARABIC": "arabic", "DEVANAGARI": "hindi"}


class Analyser(dict[bytes, str]):
    """It remembers each word that it has met, so it is for one batch of texts."""

    def __init__(self) -> None:
        self._stemmers: dict[str, Stemmer.Stemmer] = {}

    def terms(self, text: str) -> str:
        """With spaces between them."""
        return " ".join(map(self.__getitem__, jsonio.utf8(text).translate(_TO_SPACES).split()))

    def __missing__(self, chunk: bytes) -> str:
        text = jsonio.from_utf8(chunk)
        terms = self._of_word(text) if chunk.isascii() else self._of_any_script(text)
        self[chunk] = joined = " ".join(terms)
        return joined

    def _of_any_script(self, text: str) -> Iterator[str]:
        slices = (text[at : at + _SLICE] for at in range(0, len(text), _SLICE))
        normal = "".join(unicodedata.normalize("NFKC", each) for each in slices)
        for unspaced, word in _RUNS.findall(normal):
            if word:
                yield from self._of_word(word)
            else:
                yield from _MEANINGFUL.findall(_BREAKS.sub("", unspaced))
                pairs = map(str.__add__, unspaced, unspaced[1:])
                yield from (pair for pair in pairs if pair.strip(COMMON_CHARACTERS))

    def _of_word(self, word: str) -> list[str]:
        if len(word) > _LONGEST_WORD:
            return []
        parts = _PARTS.findall(word) if word.isascii() else word.split("_")
        stems = [self._stem(part.casefold()) for part in parts if len(part) > 1 or part == word]
        if len(parts) < 2:
            return stems
        whole = word.replace("_", "").casefold()
        is_hash = sum(map(str.isdigit, parts)) > 2
        return [whole] if is_hash else [whole, *stems]

    def _stem(self, word: str) -> str:
        if word.isdigit():
            return word
        if word in COMMON_WORDS or len(word) < 2:
            return ""
        script = "" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
        if script == "LATIN":
            word = _ACCENTS.sub("", unicodedata.normalize("NFD", word))
        language = _LANGUAGES.get(script, "english")
        if language not in self._stemmers:
            self._stemmers[language] = Stemmer.Stemmer(language, 0)
        stem: str = self._stemmers[language].stemWord(IRREGULAR_FORMS.get(word, word))
        return stem[:_STEM_LETTERS]


def is_pair(term: str) -> bool:
    """Whether it is two characters that need not belong to one word."""
    return len(term) == 2 and not term.isascii() and bool(regex.match(_UNSPACED, term))
