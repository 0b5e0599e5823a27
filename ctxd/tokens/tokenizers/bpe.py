"""Byte-pair encodings in tiktoken's format: OpenAI's two, and any other rank file."""

import re
from binascii import a2b_base64
from collections.abc import Callable, Iterator
from functools import cached_property
from io import BytesIO
from threading import Condition
from typing import Any

from cachetools import cached

from ctxd.messages.jsonio import well_formed
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizers.base import Tokenizer
from ctxd.tokens.tokenizers.shipped import read_shipped
from ctxd.tokens.tokenizers.slicing import count_in_parallel, slices

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s+(?!\S)|\s"

# How each encoding splits text before it merges bytes. The outer group lets the regex engine run
# every alternative that needs no look-ahead as one automaton.
SPLITS = {
    "o200k_base": (
        rf"(?:{_LEAD}{_UPPER}*{_LOWER}+{_CONTRACTION}?|{_LEAD}{_UPPER}+{_LOWER}*{_CONTRACTION}?"
        rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+)|{_SPACES}"
    ),
    "cl100k_base": (
        rf"(?:{_CONTRACTION}|{_LEAD}\p{{L}}+"
        rf"|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|\s+$|\s*[\r\n])|{_SPACES}"
    ),
}

# Places where both splits always start a new piece, so that a cut there changes no count.
_BOUNDARY = re.compile(
    r"(?<=\S) "
    r"|(?<=\n)[^\s/]"
    r"|(?<=[^\W_])[\n!-&(-/:-@\[-`{-~、。，]"
    r"|(?<=[A-Za-z])[0-9]"
)
# tiktoken's regex overflows its stack at a million spaces, so a run longer than this is cut, which
# may cost a token. It is a multiple of three digits and of the longest token of spaces.
_LONGEST_RUN = 3 << 18


class BytePairTokenizer(Tokenizer):
    """Special-token literals such as `<|endoftext|>` count as the text they are."""

    def __init__(self, name: str, accuracy: Accuracy, load: Callable[[], Any]) -> None:
        super().__init__(name, accuracy)
        self._load = load

    @cached_property
    def _encoder(self) -> Any:
        return self._load()

    def _count_unseen(self, texts: list[str]) -> list[int]:
        return count_in_parallel(texts, cut_between_pieces, self._count_slice)

    def _count_slice(self, text: str) -> int:
        try:
            tokens = self._encoder.encode_to_tiktoken_buffer(text, set())
        except UnicodeEncodeError:
            return self._count_slice(well_formed(text))
        return memoryview(tokens).nbytes // 4


def cut_between_pieces(text: str) -> Iterator[str]:
    return slices(text, _BOUNDARY, _LONGEST_RUN)


def parse_ranks(rank_file: bytes) -> dict[bytes, int]:
    """Reads lines of a token in base64 and its rank. Raises ValueError on anything else."""
    rows = filter(None, map(bytes.split, BytesIO(rank_file)))
    return {a2b_base64(token, strict_mode=True): int(rank) for token, rank in rows}


def encoder(ranks: dict[bytes, int], split: str) -> Any:
    """tiktoken's core, without the `Encoding` that would keep the ranks a second time."""
    from tiktoken import _tiktoken  # type: ignore[attr-defined]

    # With no special token at all, the search for one matches at every position.
    return _tiktoken.CoreBPE(ranks, {"<|endoftext|>": 2**32 - 2}, split)


@cached({}, condition=Condition())
def shipped_encoder(name: str, split: str = "") -> Any:
    """`split` takes the place of the encoding's own."""
    return encoder(parse_ranks(read_shipped(f"{name}.tiktoken")), split or SPLITS[name])
