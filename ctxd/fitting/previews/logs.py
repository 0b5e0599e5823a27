"""Texts that are read by the line: logs, test runs and plain text."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, zip_longest
from operator import itemgetter

from ctxd.fitting.previews.columns import FEWEST_ROWS
from ctxd.fitting.previews.odd_lines import OddLines, Sign, punctuation
from ctxd.fitting.previews.reader import (
    Ends,
    Reader,
    clipped,
    count_of,
    lines_of,
    readable,
    sampled_lines,
)

# As programs print a failure, and not as prose or code mentions one.
FAILURE = Sign(
    6,
    (b"err", b"fail", b"fatal", b"exception", b"panic", b"critical", b"traceback", b"fault"),
    re.compile(
        rb"\b(ERROR|FATAL|CRITICAL|PANIC|FAILED)\b(?![_,.])|ERR!|^Traceback |Segmentation fault"
        rb"|^\W*[\w.]*(Error|Exception): \S|(^|: )(fatal|panic|(fatal )?error)( ?\[?\w*\d\]?)?: \S"
    ),
)
TROUBLE = Sign(
    2,
    (b"error", b"fail", b"fatal", b"exception", b"denied", b"refused", b"timed out", b"warn"),
    re.compile(
        rb"(?i)(?<![\w/.-])(?<!\b0 )(?<!\bno )(errors?|fail(ed|ure)|fatal|exception|denied|refused"
        rb"|timed out|warn(ing)?)\b(?![/-]|\.\w|\"?[=:] ?(0|null|false|none)\b)"
    ),
)
_FAILED_TEST = Sign(
    8,
    (b"fail", b"error", b"not ok", b"panicked", *(mark.encode() for mark in "●✕✗×✖")),
    re.compile(
        r"^\s*(--- FAIL|FAIL|ERROR|not ok|●|✕|✗|×|✖)|\b(FAILED|FAIL)\b|panicked at".encode()
    ),
)
_ASSERTION = Sign(
    5,
    (b"e   ", b"assert", b"expected", b"received", b"left:", b"right:", b"_test.go:"),
    re.compile(
        rb"^E  +\S|^\s*(Assertion\w*:|assertion| Expected| Received|left:|right:|\w+_test\.go:\d+:)"
    ),
)
_TEST_RUN = re.compile(
    r"^(=+ test session starts|=== RUN |running \d+ tests|TAP version|Ran \d+ tests? in"
    r"| *Tests?:?  +\d+ (passed|failed)|=* ?\d+ (passed|failed)\b.* in \d| *\d+ passing"
    r"| *(PASS|FAIL) +\S+\.\w+|\S+::\S+ (PASSED|FAILED)| *✓ )".encode(),
    re.MULTILINE,
)
_STAMPED = re.compile(rb".{0,30}?(\d\d:\d\d:\d\d|\b(INFO|DEBUG|WARN|TRACE)\b)")
# A file as agents' tools show it.
_NUMBERED = re.compile(r" *\d+(\t|→|: |\| )".encode())
_COLOUR = re.compile(rb"\x1b\[[\d;]*[A-Za-z]")
_SIGN_BYTES = 2000
# What a line costs besides its text: the mark for the gap before it.
_GAP_CHARACTERS = 20


class Log(Reader):
    """The two ends with repeated lines folded, and the odd lines between them."""

    unit = "line"

    def __init__(self) -> None:
        self._odd = OddLines((FAILURE, TROUBLE), by_rarity=True)

    @staticmethod
    def recognises(start: bytes) -> bool:
        lines = [line for line in sampled_lines(start) if len(line.strip()) > 1]
        numbered = sum(1 for line in lines if _NUMBERED.match(line))
        if len(lines) < FEWEST_ROWS or numbered > len(lines) / 2:
            return False
        marks = Counter(punctuation(line) + line[:1] * line[:1].isalpha() for line in lines)
        openings = Counter(word for line in lines if len(word := line.split()[0]) > 2)
        alike = sum(count for _, count in marks.most_common(5) if count > 3)
        stamped = sum(1 for line in lines if _STAMPED.match(line))
        return max(alike, stamped, *openings.values()) > 0.6 * len(lines)

    def read(self, piece: bytes) -> None:
        self._odd.read(_uncoloured(piece))

    def show(self, both: Ends, characters: int) -> str:
        head, tail = lines_of(_uncoloured(both.head)), lines_of(_uncoloured(both.tail))
        last = self._odd.total - both.tail.endswith(b"\n")
        # An end that is not the whole text stops inside a line.
        if len(both.head) < both.size:
            head, tail = head[:-1] or head, tail[1:] or tail
        first_lines = _without_repeats(list(enumerate(head)))
        last_lines = _without_repeats([(last - at, line) for at, line in enumerate(tail[::-1])])
        outer = [pair for pairs in zip_longest(last_lines, first_lines) for pair in pairs if pair]
        odd = [(line.number, line.text) for line in self._odd.ranked()]
        width = max(100, characters // 5)
        # With several odd lines to show, the first line and the last give up some of their length.
        edge = width * 11 // 20 if len(odd) > 2 else width
        turns = [
            ([pair for pair in outer[:2] if pair in odd[:3]], width, 0),
            (outer[:2], edge, 0),
            (odd[:3], width, 0),
            (odd[3:], width, characters // 8),
            (outer[2:], width, 0),
        ]
        chosen: dict[int, str] = {}
        room = characters
        for lines, length, reserve in turns:
            for number, line in lines:
                if number in chosen:
                    continue
                text = _shown(line, length)
                is_apart = number - 1 not in chosen and number + 1 not in chosen
                cost = len(text) + 1 + _GAP_CHARACTERS * is_apart
                if cost > room - reserve:
                    break
                chosen[number], room = text, room - cost
        alike = self._odd.count_like(head[0])
        while len(text := "\n".join(self._joined(chosen, alike))) > characters and chosen:
            chosen.popitem()
        return text

    def _joined(self, chosen: dict[int, str], like_first: int) -> Iterator[str]:
        following = 0
        for number, line in sorted(chosen.items()):
            if gap := number - following:
                is_common = following == 1 and like_first > max(3, self._odd.total // 4)
                like = f"; {like_first:,} in all like the one above" * is_common
                yield f"[… {count_of(gap, self.unit)}{like}]"
            yield line
            following = number + 1


class TestRun(Log):
    """The failures and the summary. Every test has a name of its own, so rarity says little."""

    def __init__(self) -> None:
        self._odd = OddLines((_FAILED_TEST, _ASSERTION, FAILURE), by_rarity=False)

    @staticmethod
    def recognises(start: bytes) -> bool:
        both = start[:_SIGN_BYTES] + b"\n" + start[-_SIGN_BYTES:]
        return start.count(b"\n") >= FEWEST_ROWS and bool(_TEST_RUN.search(_uncoloured(both)))


class PlainText(Log):
    """The two ends, and any failure that a program printed between them."""

    def __init__(self) -> None:
        self._odd = OddLines((FAILURE,), by_rarity=False)

    @staticmethod
    def recognises(start: bytes) -> bool:
        return True

    def show(self, both: Ends, characters: int) -> str:
        plain = both.text(characters)
        missed = [
            line for line in self._odd.ranked() if readable(line.text).strip()[:80] not in plain
        ]
        return super().show(both, characters) if missed and self._odd.total > 2 else ""


def _uncoloured(text: bytes) -> bytes:
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def _without_repeats(lines: list[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    return [next(run) for _, run in groupby(lines, key=itemgetter(1))]


def _shown(line: bytes, width: int) -> str:
    """A long line keeps its start, and the words that mark it or else its end."""
    text = readable(line).rstrip()
    if len(text) <= width:
        return text
    found = FAILURE.pattern.search(line, 0, _SIGN_BYTES) or TROUBLE.pattern.search(
        line, 0, _SIGN_BYTES
    )
    at = len(readable(line[: found.start()])) if found else len(text) - width * 2 // 3 + 1
    if at <= width // 3:
        return clipped(text, width)
    return clipped(f"{text[: width // 3]}…{text[at:]}", width)
