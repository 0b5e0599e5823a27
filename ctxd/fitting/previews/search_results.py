"""What grep and find print: the files or folders with their counts, and the first line of each."""

import re
from collections import Counter
from itertools import takewhile

from ctxd.fitting.previews.columns import FEWEST_ROWS
from ctxd.fitting.previews.reader import (
    Ends,
    Reader,
    clipped,
    count_of,
    fitting,
    lines_of,
    readable,
    sampled_lines,
)

_PATH = rb"(?:[A-Za-z]:)?[^\s:\"'(\[{]{1,200}"
_MATCH = re.compile(rb"^(%b(?:\.[A-Za-z]\w{0,9}|/[A-Za-z]+)):(?!:|//)(.{0,300})" % _PATH, re.M)
_LISTED = re.compile(rb"^(%b/)([^\s:/]{1,200}/?)\r?$" % _PATH, re.M)
# A compiler's messages look like matches, and are read as a log.
_DIAGNOSTIC = re.compile(rb":\d+: (?:fatal )?(?:error|warning|note)\b")
_MOST_PLACES = 10_000
_SHORTEST_EXAMPLE = 30


class SearchResults(Reader):
    def __init__(self) -> None:
        self._pattern: re.Pattern[bytes] | None = None
        self._counts: Counter[bytes] = Counter()
        self._first: dict[bytes, bytes] = {}
        self._total = 0

    @staticmethod
    def recognises(start: bytes) -> bool:
        return _pattern_of(start) is not None

    def read(self, piece: bytes) -> None:
        self._pattern = self._pattern or _pattern_of(piece) or _MATCH
        found: list[tuple[bytes, bytes]] = self._pattern.findall(piece)
        self._total += len(found)
        if len(self._first) < _MOST_PLACES:
            self._first = dict(reversed(found)) | self._first
        self._counts.update(place for place, _ in found if place in self._first)

    def show(self, both: Ends, characters: int) -> str:
        places = self._counts.most_common()
        if len(places) < 2:
            title = f"[{count_of(self._total, 'result')}]"
            return f"{title}\n{both.text(characters - len(title) - 6)}"
        first, last = (pick(self._counts).split(b"/")[:-1] for pick in (min, max))
        shared = takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
        folder = b"".join(name + b"/" for name, _ in shared)
        found, noun = ("result", "file") if self._pattern is _MATCH else ("path", "folder")
        more = " or more" * (self._counts.total() < self._total)
        under = f" under {readable(folder)}" * bool(folder)
        title = f"[{count_of(self._total, found)} in {count_of(len(places), noun)}{more}{under}]"
        closing = self._closing(both)
        room = characters - len(title) - len(closing) - 30
        rows = [f"{readable(p[len(folder) :]) or './'} ({n:,})" for p, n in places[:characters]]
        spare = (room - sum(len(row) + 1 for row in rows)) // len(rows) - 2
        # Where not every place can have an example, the first few do.
        width, examples = (spare, len(rows)) if spare >= _SHORTEST_EXAMPLE else (60, 3)
        for at, (place, _) in enumerate(places[:examples]):
            rows[at] += f": {clipped(' '.join(readable(self._first[place]).split()), width)}"
        lines = fitting(rows, room)
        if rest := len(places) - len(lines):
            lines.append(f"[… {count_of(rest, f'more {noun}')}]")
        text = "\n".join([title, *lines, *[closing] * bool(closing)])
        room = characters - len(text) - 6
        return clipped(f"{text}\n{both.text(room)}" if room > 200 else text, characters)

    def _closing(self, both: Ends) -> str:
        """A last line that is no result says that the search failed or was cut short."""
        last = lines_of(both.tail.rstrip())[-1]
        return "" if self._pattern and self._pattern.match(last) else clipped(readable(last), 100)


def _pattern_of(start: bytes) -> re.Pattern[bytes] | None:
    lines = sampled_lines(start)
    if len(lines) < FEWEST_ROWS or any(map(_DIAGNOSTIC.search, lines)):
        return None
    shares = {p: sum(1 for line in lines if p.match(line)) / len(lines) for p in (_MATCH, _LISTED)}
    return next((pattern for pattern, share in shares.items() if share > 0.8), None)
