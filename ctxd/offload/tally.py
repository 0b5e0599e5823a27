"""Counts matching lines. A call to RE2 costs as much as a kilobyte of searching, so where matches
are dense, one call leaps over many lines.
"""

import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import re2

# Matches count as dense if _SAMPLE of them in a row average under _DENSE_BYTES apart.
_SAMPLE = 4
_DENSE_BYTES = 1000
_STRIDE = 32
# Some patterns overflow RE2's cache of states when they leap, which is then far slower than a call
# for each line. So leaping stops once it has cost this much more than the calls that it saved.
_CREDIT_SECONDS = 0.05
_CALL_SECONDS = 2e-6


class Tally:
    def __init__(self, pattern: Any) -> None:
        """The pattern is compiled, and no match of it has a line end."""
        self._pattern, self._credit = pattern, _CREDIT_SECONDS

    def count(self, data: bytes, position: int, stop: int) -> int:
        start, lines = position, 0
        while position <= stop and (found := self._pattern.search(data, position, stop)):
            position, lines = line_end(data, found.start()) + 1, lines + 1
            if lines == _SAMPLE and position - start < lines * _DENSE_BYTES and self._credit > 0:
                limit, leapt = time.thread_time() + self._credit, 0
                for end, matches in self._leaps(data, position, stop):
                    position, leapt = end, leapt + matches
                    if time.thread_time() > limit + leapt * _CALL_SECONDS:
                        break
                self._credit = limit + leapt * _CALL_SECONDS - time.thread_time()
                lines += leapt
        return lines

    def _leaps(self, data: bytes, position: int, stop: int) -> Iterator[tuple[int, int]]:
        """Where each ends, and the matching lines in it."""
        if self._run and (found := self._run.match(data, position, stop)):
            yield found.end(), data.count(b"\n", position, found.end())
            position = found.end()
        while self._stride and (found := self._stride.match(data, position, stop)):
            position = found.end()
            yield position, _STRIDE

    @cached_property
    def _run(self) -> Any:
        r"""Lines that all match. `\C` is any byte, and the only way to match a line end."""
        return self._around(rb"(?:.*?(?:", rb").*(?m:$)\C)+")

    @cached_property
    def _stride(self) -> Any:
        """Up to the end of the next so many matching lines."""
        return self._around(rb"(?:\C*?(?:", rb")\C*?(?m:$)\C){%d}" % _STRIDE)

    def _around(self, before: bytes, after: bytes) -> Any:
        try:
            return re2.compile(before + self._pattern.pattern + after, self._pattern.options)
        except re2.error:
            return None  # It is too large, or its repeats multiply to too many.


def line_end(data: bytes, position: int) -> int:
    end = data.find(b"\n", position)
    return len(data) if end < 0 else end
