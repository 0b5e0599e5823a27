"""Finds matching lines with RE2, which takes linear time and does not hold the GIL."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import re2

from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.offload.content import MAX_PAGE_BYTES, Content, character_at, readable
from ctxd.offload.tally import Tally, line_end

MAX_PATTERN_CHARACTERS = 1000
RESULTS = 50
MAX_RESULTS = 200
MAX_CONTEXT_LINES = 200

_LINE_BYTES = 500
# A longer line is searched in parts that overlap, to keep memory bounded.
_LONGEST_LINE = 16 * 2**20
_OVERLAP = 64 * 1024
# Content is searched in blocks, so every anchor must mean a line's edge. A line may end in CRLF,
# and `\C`, any byte, would reach into the next.
_START, _END = rb"(?m:^)", rb"(?m:\r?$)"
_WITHIN_A_LINE = {b"^": _START, rb"\A": _START, b"$": _END, rb"\z": _END, rb"\C": b"."}
# Those, and the places where they mean something else: quoted, escaped or in a class.
_TOKEN = re.compile(
    rb"\\Q.*?(?:\\E|\Z)|\\[pP]\{\^|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]|[$^]", re.DOTALL
)


class MatchingLine(NamedTuple):
    id: str
    line: int
    offset: int
    text: str
    before: list[str]
    after: list[str]


class _Block(NamedTuple):
    """Whole lines, or a part of one very long line."""

    offset: int
    lines_before: int
    data: bytes
    continues: bool
    is_unfinished: bool


class Search:
    """Limits above their maximum are lowered to it."""

    def __init__(
        self, pattern: str, results: int, context_lines: int, *, case_sensitive: bool
    ) -> None:
        if not 0 < len(pattern) <= MAX_PATTERN_CHARACTERS:
            problem = f"The pattern must have 1 to {MAX_PATTERN_CHARACTERS:,} characters."
            raise InvalidArgument("INVALID_PATTERN", problem)
        options = re2.Options()
        options.case_sensitive, options.log_errors = case_sensitive, False
        options.never_nl = options.never_capture = True
        source = _TOKEN.sub(
            lambda found: _WITHIN_A_LINE.get(found[0], found[0]), jsonio.utf8(pattern)
        )
        try:
            self._pattern = re2.compile(source, options)
        except re2.error as error:
            cause = readable(error.args[0]).partition(":")[0]
            advice = "Escape special characters. There is no lookaround and no backreference."
            problem = f"The pattern is not valid RE2 ({cause}). {advice}"
            raise InvalidArgument("INVALID_PATTERN", problem) from None
        self._tally = Tally(self._pattern)
        self._results = min(results, MAX_RESULTS)
        self._context_lines = min(context_lines, MAX_CONTEXT_LINES)
        self._room = MAX_PAGE_BYTES
        self.matches: list[MatchingLine] = []
        self.total = 0

    def may_match(self, data: bytes) -> bool:
        return self._pattern.search(data) is not None

    def run(self, contents: Iterable[Content]) -> None:
        for content in contents:
            matched = False
            for block in _blocks(content):
                if not (block.continues and matched):
                    before = self.total
                    self._search(content, block)
                    matched = self.total > before
                elif position := block.data.find(b"\n") + 1:
                    self._search(content, block, position)
                    matched = False

    def _search(self, content: Content, block: _Block, position: int = 0) -> None:
        data, line, counted = block.data, block.lines_before + 1, 0
        # RE2 sees past these bounds, so the edge of a part is not taken for that of a line.
        position = max(position, block.continues)
        stop = len(data) - (block.is_unfinished or data.endswith(b"\n"))
        while position <= stop and len(self.matches) < self._results and self._room > 0:
            if not (found := self._pattern.search(data, position, stop)):
                return
            at = found.start()
            line, counted = line + data.count(b"\n", counted, at), at
            span = range(data.rfind(b"\n", 0, at) + 1, line_end(data, at))
            self._keep(content, block, line, span, at)
            self.total += 1
            position = span.stop + 1
        self.total += self._tally.count(data, position, stop)

    def _keep(self, content: Content, block: _Block, line: int, span: range, at: int) -> None:
        start = max(span.start, min(at - _LINE_BYTES // 4, span.stop - _LINE_BYTES))
        start = character_at(block.data, start).start
        text = "…" * (start > span.start) + _clipped(block.data, start, span.stop)
        self._room -= len(text.encode()) + 50
        before, after = self._around(content, block, span)
        self.matches.append(
            MatchingLine(content.id, line, block.offset + start, text, before, after)
        )

    def _around(self, content: Content, block: _Block, span: range) -> tuple[list[str], list[str]]:
        """As many of the context lines as there is room for."""
        count = self._context_lines
        if not count:
            return [], []
        start, stop = block.offset + span.start, block.offset + span.stop + 1
        first = max(0, start - MAX_PAGE_BYTES)
        # The block nearly always has them, which spares two reads of the store.
        preceding = block.data[max(0, first - block.offset) : span.start]
        if preceding.count(b"\n") <= count:
            preceding = content.read(first, start)
        following = block.data[span.stop + 1 : span.stop + 1 + MAX_PAGE_BYTES]
        if following.count(b"\n") < count:
            following = content.read(stop, stop + MAX_PAGE_BYTES)
        earlier = preceding.rsplit(b"\n", count + 1)[bool(first) : -1][::-1]
        later = following.removesuffix(b"\n").split(b"\n", count) if following else []
        before: list[str] = []
        after: list[str] = []
        for distance in range(count):
            for lines, kept in ((earlier, before), (later, after)):
                if distance < len(lines) and self._room > 0:
                    kept.append(_clipped(lines[distance], 0, len(lines[distance])))
                    self._room -= len(kept[-1].encode()) + 12
        return before[::-1], after


def _clipped(data: bytes, start: int, stop: int) -> str:
    if stop - start <= _LINE_BYTES:
        return readable(data[start:stop]).removesuffix("\r")
    return readable(data[start : character_at(data, start + _LINE_BYTES).start]) + "…"


def _blocks(content: Content) -> Iterator[_Block]:
    parts: list[bytes] = []
    start = stop = lines = 0
    continues = False
    for lines_before, piece in content.pieces():
        lines = lines if parts else lines_before
        stop += len(piece)
        cut = len(piece) if stop == content.size else piece.rfind(b"\n") + 1
        if cut:
            data = b"".join([*parts, piece[:cut]])
            if data:
                yield _Block(start, lines, data, continues, is_unfinished=False)
            start, continues = start + len(data), False
            parts = [piece[cut:]] if cut < len(piece) else []
            lines = lines_before + piece.count(b"\n") if parts else 0
            continue
        parts.append(piece)
        if stop - start >= _LONGEST_LINE:
            data = b"".join(parts)
            yield _Block(start, lines, data, continues, is_unfinished=True)
            start, continues, parts = stop - _OVERLAP, True, [data[-_OVERLAP:]]
