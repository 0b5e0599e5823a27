"""Finds the lines that are unlike the rest, in any language, and those that report a failure.

A line is odd if its punctuation is rare, if it has a rare value where lines like it agree, or if it
has more rare words than lines usually have. Words such as "error" only add to that.
"""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice, zip_longest
from statistics import median_high
from typing import NamedTuple, TypeVar

from ctxd.fitting.previews.columns import FEWEST_ROWS, far_values, rare_below, rare_values
from ctxd.fitting.previews.reader import lines_of

T = TypeVar("T")

_LETTERS = string.ascii_letters.encode() + bytes(range(128, 256))
_DIGITS = string.digits.encode()
_HEX = string.hexdigits.encode()
_SEPARATORS = bytes(set(range(256)) - set(_LETTERS + _DIGITS + b"\n"))
_TO_SPACES = bytes.maketrans(_SEPARATORS, b" " * len(_SEPARATORS))
_TO_ZEROS = bytes.maketrans(_DIGITS, b"0" * len(_DIGITS))

# Beyond this much, lines are compared by their shape alone, which is several times faster.
_THOROUGH_BYTES = 4 * 2**20
_LINE_BYTES = 2000
_MOST_COLUMNS = 60
_OPENING_WORDS = 3
_MOST_SHAPES = 20_000
_MOST_KEPT = 200
_EXAMPLES = 5
_ODD = 2


class Sign(NamedTuple):
    """Words that mark a line. The cues, in lower case, find it faster than the pattern would."""

    weight: int
    cues: tuple[bytes, ...]
    pattern: re.Pattern[bytes]


class OddLine(NamedTuple):
    score: float
    number: int
    text: bytes


class OddLines:
    def __init__(self, signs: Sequence[Sign], *, by_rarity: bool) -> None:
        self._signs, self._by_rarity = signs, by_rarity
        self.total = 0
        self._size = 0
        self._shapes: Counter[bytes] = Counter()
        self._kept: dict[bytes, list[OddLine]] = {}

    def read(self, piece: bytes) -> None:
        lines, shapes = lines_of(piece), lines_of(_shape(piece) + b"\n" * (piece[-1:] != b"\n"))
        counts = Counter(shapes)
        scores: Counter[int] = Counter()
        if self._by_rarity and self._size < _THOROUGH_BYTES:
            scores.update(oddness(piece))
        elif self._by_rarity:
            scores.update(_by_shape(piece, shapes, counts))
        lowered = piece.lower()
        for sign in self._signs:
            scores.update(dict.fromkeys(_marked(lowered, lines, shapes, sign), sign.weight))
        for at in sorted(scores):
            if scores[at] >= _ODD and lines[at].strip():
                examples = self._kept.setdefault(shapes[at][:_LINE_BYTES], [])
                if len(examples) < _EXAMPLES:
                    examples.append(OddLine(scores[at], self.total + at, lines[at][:_LINE_BYTES]))
        best = sorted(self._kept.items(), key=lambda pair: -pair[1][0].score)
        self._kept = dict(best[:_MOST_KEPT])
        if self._size and len(self._shapes) + len(counts) > _MOST_SHAPES:
            counts = Counter({s: counts[s] for s in chain(self._shapes, self._kept) if s in counts})
        self._shapes.update({s: n for s, n in counts.items() if len(s) <= _LINE_BYTES})
        self.total += len(lines) - (piece[-1:] != b"\n")
        self._size += len(piece)

    def ranked(self) -> list[OddLine]:
        """The oddest first. A line like one before it counts for less."""
        lines = [
            line._replace(score=line.score * 0.6**place)
            for examples in self._kept.values()
            for place, line in enumerate(examples)
        ]
        return sorted(lines, key=lambda line: (-line.score, line.number))

    def count_like(self, line: bytes) -> int:
        return self._shapes[_shape(line)]


def punctuation(text: bytes) -> bytes:
    return text.translate(None, _LETTERS + _DIGITS + b" ")


def _shape(text: bytes) -> bytes:
    """Without what changes from line to line: numbers, hashes and padding."""
    return text.translate(None, _HEX + b" ")


def _marked(lowered: bytes, lines: list[bytes], shapes: list[bytes], sign: Sign) -> Iterator[int]:
    """Only the first few lines of each shape are looked at."""
    for cue in sign.cues:
        seen: Counter[bytes] = Counter()
        position = number = 0
        while position >= 0 and (found := lowered.find(cue, position)) >= 0:
            number += lowered.count(b"\n", position, found)
            if (times := seen.get(shapes[number], 0)) < _EXAMPLES:
                seen[shapes[number]] = times + 1
                if sign.pattern.search(lines[number], 0, _LINE_BYTES):
                    yield number
            position = lowered.find(b"\n", found)


def _by_shape(piece: bytes, shapes: list[bytes], counts: Counter[bytes]) -> dict[int, int]:
    if len(counts) > len(shapes) // 10:
        shapes = lines_of(punctuation(piece))
    return dict.fromkeys(_where(shapes, rare_values(shapes)), _ODD + 1)


def oddness(piece: bytes) -> Counter[int]:
    """By the number of each line that differs from the rest."""
    # Lines that differ only in their digits have the same words, and are split once.
    templates = lines_of(piece.translate(_TO_ZEROS))
    numbers = {template: at for at, template in enumerate(dict.fromkeys(templates))}
    kinds, distinct = list(map(numbers.__getitem__, templates)), b"\n".join(numbers)

    def by_line(by_template: Sequence[T]) -> list[T]:
        return list(map(by_template.__getitem__, kinds))

    rows = [line.split(None, _MOST_COLUMNS) for line in distinct.translate(_TO_SPACES).split(b"\n")]
    marks = by_line(punctuation(distinct).split(b"\n"))
    scores = _by_column(lines_of(piece.translate(_TO_SPACES)), marks, by_line([*map(len, rows)]))
    scores.update(dict.fromkeys(_where(marks, rare_values(marks)), _ODD))
    words = [[*filter(bytes.isalpha, row)] for row in rows] if piece.isascii() else _words(rows)
    for opening in map(by_line, islice(zip_longest(*words, fillvalue=b""), _OPENING_WORDS)):
        scores.update(_where(opening, rare_values(opening)))
    counts, limit = Counter(chain.from_iterable(by_line(words))), rare_below(len(kinds))
    if rare := {word for word, count in counts.items() if count < limit and word.strip(_HEX)}:
        rarities = by_line([*map(len, map(rare.intersection, words))])
        usual = median_high(rarities)
        scores.update({at: min(n - usual, 5) for at, n in enumerate(rarities) if n > usual})
    return scores


def _by_column(lines: list[bytes], marks: list[bytes], widths: list[int]) -> Counter[int]:
    """Lines with the same punctuation and as many words make a table."""
    tables: defaultdict[tuple[bytes, int], list[int]] = defaultdict(list)
    for at, key in enumerate(zip(marks, widths, strict=True)):
        tables[key].append(at)
    scores: Counter[int] = Counter()
    for (_, width), members in tables.items():
        if len(members) < FEWEST_ROWS:
            continue
        own = map(lines.__getitem__, members)
        if width > _MOST_COLUMNS:
            cells = [cell for line in own for cell in line.split(None, _MOST_COLUMNS)]
        else:
            cells = b" ".join(own).split()
        for column in (cells[at::width] for at in range(width)):
            scores.update({members[at]: _ODD for at in _where(column, _exceptions(column))})
    return scores


def _words(rows: list[list[bytes]]) -> list[list[bytes]]:
    """For scripts without spaces, in which a number stands in the middle of a phrase."""
    return [
        [word.translate(None, _DIGITS) for word in row if word.isalpha() or not word.isascii()]
        for row in rows
    ]


def _exceptions(column: Sequence[bytes]) -> set[bytes]:
    found = rare_values(column)
    # Sorting is needless unless some number has far more digits than the first.
    if column[0].isdigit() and len(column[0]) + 2 <= max(map(len, column)) < 20:
        numbers = [int(value) for value in column if value.isdigit()]
        found |= {b"%d" % number for number in far_values(numbers)}
    return found


def _where(column: Sequence[bytes], values: set[bytes]) -> Iterator[int]:
    return compress(range(len(column)), map(values.__contains__, column) if values else ())
