"""A diff: its files with their counts, then as much of its start as fits."""

import re
from collections import Counter

from ctxd.fitting.previews.reader import Ends, Reader, count_of, fitting, readable

_START = re.compile(rb"^--- .*\n\+\+\+ .*\n@@ -\d", re.MULTILINE)
_FILE = re.compile(
    rb"\n(?:diff --git .* \"?b/(?P<git>.*?)\"?\r?$"
    rb"|--- (?:a/)?(?P<old>[^\t\r\n]*+).*+\n\+\+\+ (?:b/)?(?P<new>[^\t\r\n]*+).*+(?=\n@@))",
    re.MULTILINE,
)
_SIGN_BYTES = 4000
_MOST_FILES = 10_000
_LONGEST_PATH = 200


class Diff(Reader):
    def __init__(self) -> None:
        self._added: Counter[bytes] = Counter()
        self._removed: Counter[bytes] = Counter()
        self._file = b""

    @staticmethod
    def recognises(start: bytes) -> bool:
        return bool(_START.search(start, 0, _SIGN_BYTES))

    def read(self, piece: bytes) -> None:
        piece, position = b"\n" + piece, 0
        for header in _FILE.finditer(piece):
            self._count(piece, position, header.start())
            path = header["git"] or header["old" if header["new"] == b"/dev/null" else "new"] or b""
            is_listed = len(self._added) < _MOST_FILES
            self._file, position = path[-_LONGEST_PATH:] if is_listed else b"others", header.end()
        self._count(piece, position, len(piece))

    def show(self, both: Ends, characters: int) -> str:
        added, removed = self._added, self._removed
        if len(added) < 2:
            title = f"[Diff: +{added.total():,} -{removed.total():,}]"
            return f"{title}\n{both.text(characters - len(title) - 6)}"
        files = count_of(len(added), "file") + " or more" * (len(added) > _MOST_FILES)
        title = f"[Diff of {files}: +{added.total():,} -{removed.total():,}]"
        largest = sorted(added, key=lambda path: -added[path] - removed[path])
        rows = (f"{readable(path)} +{added[path]:,} -{removed[path]:,}" for path in largest)
        lines = fitting(rows, characters - len(title) - 30)
        if rest := len(added) - len(lines):
            lines.append(f"[… {count_of(rest, 'smaller file')}]")
        text = "\n".join([title, *lines])
        room = characters - len(text) - 6
        return f"{text}\n{both.text(room)}" if room > 100 else text

    def _count(self, piece: bytes, start: int, stop: int) -> None:
        if self._file:
            self._added[self._file] += piece.count(b"\n+", start, stop)
            self._removed[self._file] += piece.count(b"\n-", start, stop)
