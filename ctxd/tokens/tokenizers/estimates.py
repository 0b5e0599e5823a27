"""Estimates for models whose vocabulary is not at hand, from one that is."""

import math
import re

from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizers.base import Tokenizer
from ctxd.tokens.tokenizers.slicing import SLICE

# Gemini's tokens never mix letters, digits, punctuation and runs of white space, where OpenAI's do.
# Split in the same way, text has nearly as many tokens in one vocabulary as in the other.
GEMMA_SPLIT = r"  +| ?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+|\n+|\t+|\s"

# Many open vocabularies give each digit a token, where OpenAI's take three at a time.
_DIGIT_GROUP = re.compile("[0-9][0-9][0-9]?")
# They also keep line breaks apart from the punctuation before them, which OpenAI's join.
_JOINED_NEWLINE = re.compile(r"\n(?:(?<=[^\w\s]\n)|(?<=\r\n))")


class EstimatingTokenizer(Tokenizer):
    """The count of `basis` with digits and line breaks split off, times `scale`."""

    def __init__(self, name: str, basis: Tokenizer, scale: float) -> None:
        super().__init__(name, Accuracy.ESTIMATED)
        self._basis = basis
        self._scale = scale

    def _count_unseen(self, texts: list[str]) -> list[int]:
        return [
            math.ceil(self._scale * (count + _split_off(text)))
            for text, count in zip(texts, self._basis._count_unseen(texts), strict=True)
        ]


def _split_off(text: str) -> int:
    extra = 0
    for start in range(0, len(text), SLICE):
        groups = _DIGIT_GROUP.findall(text, start, start + SLICE)
        extra += sum(map(len, groups)) - len(groups)
        extra += len(_JOINED_NEWLINE.findall(text, start, start + SLICE))
    return extra
