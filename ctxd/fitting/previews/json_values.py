"""JSON: its outline, and of its largest collection the first row, the last and the odd ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from ctxd.errors import InvalidArgument
from ctxd.fitting.previews.columns import FEWEST_ROWS, far_values, rare_below, rare_values
from ctxd.fitting.previews.logs import FAILURE, TROUBLE, Log
from ctxd.fitting.previews.odd_lines import oddness
from ctxd.fitting.previews.reader import (
    PIECE_BYTES,
    Ends,
    Reader,
    clipped,
    count_of,
    fitting,
    readable,
)
from ctxd.messages import jsonio
from ctxd.messages.quoting import one_line

Row = dict[str, Any]

_START = re.compile(rb'(?m)^(?:\xef\xbb\xbf)?(?:\[\s*)*(?:\{\s*"|\[\s*(?:"|-?[\d.]+\s*,))')
_NEXT_VALUE = re.compile(rb"(?<=\})\r?\n(?=\{)")
_REMARK_BYTES = 600
_FIRST_KEY = re.compile(rb'\[\s*\{\s*("[^"\\]{1,100}")')
_DEPTH = 4
_MOST_FIELDS = 200
_MOST_ODD = 200
_LARGEST_NUMBER = 1e300
_LONGEST_ROW = 2**16
_COLLECTIONS = frozenset((dict, list))
_NUMBERS = frozenset((int, float))
_DIGITS = str.maketrans("", "", "0123456789")


class JsonValue(Reader):
    """One value or one on each line, perhaps between a tool's own remarks.

    JSON that is too large to parse at once, or cut short, is read as a log of its rows.
    """

    def __init__(self) -> None:
        self._first = b""
        self._rows: _RowLog | None = None

    @staticmethod
    def recognises(start: bytes) -> bool:
        found = _START.search(start, 0, _REMARK_BYTES)
        if not found or not start[: found.start()].strip():
            return bool(found)
        is_long_array = len(start) >= PIECE_BYTES // 2 and _FIRST_KEY.match(start, found.start())
        return bool(is_long_array or _parsed(start))

    def read(self, piece: bytes) -> None:
        if not self._first:
            self._first = piece
        else:
            self._row_log().read(piece)

    def show(self, both: Ends, characters: int) -> str:
        if self._rows or not (parsed := _parsed(self._first)):
            return self._row_log().show(both, characters)
        remarks, value = parsed
        remarks = one_line(remarks, characters // 6) + "\n" if remarks.strip() else ""
        return remarks + self._described(value, characters - len(remarks))

    def _row_log(self) -> "_RowLog":
        if not self._rows:
            self._rows = _RowLog(self._first)
            self._rows.read(self._first)
        return self._rows

    def _described(self, value: Any, characters: int) -> str:
        path, bulk = _bulk(value)
        if not isinstance(bulk, str) and len(bulk) < FEWEST_ROWS:
            return _filled(value, characters)
        name = jsonio.well_formed(clipped(path, 60))
        outline = [_filled(value, characters // 4, bulk)] if path else []
        if isinstance(bulk, str):
            self.inner = bulk
            return "\n".join([*outline, f"[{name}:]"])
        room = characters - sum(len(line) + 1 for line in outline)
        return "\n".join(outline + _table(name, bulk, room))


class _RowLog(Log):
    def __init__(self, start: bytes) -> None:
        super().__init__()
        key = None if _NEXT_VALUE.search(start, 0, _LONGEST_ROW) else _FIRST_KEY.search(start)
        self._between = key and re.compile(rb",\s*(?=\{\s*%b)" % re.escape(key[1]))
        self.unit = "row" if key else "line"
        self._rest = b""

    def read(self, piece: bytes) -> None:
        if self._between:
            piece, end, self._rest = self._by_row(self._rest + piece).rpartition(b"\n")
            piece, self._rest = piece + end, self._rest[-_LONGEST_ROW:]
        if piece:
            super().read(piece)

    def show(self, both: Ends, characters: int) -> str:
        if self._between:
            head, tail = self._by_row(both.head), self._by_row(both.tail)
            both = Ends(head, tail, len(head) + (len(both.head) < both.size))
        return super().show(both, characters)

    def _by_row(self, text: bytes) -> bytes:
        assert self._between
        return self._between.sub(b",\n", text.translate(None, b"\r\n\t").replace(b"  ", b""))


def _parsed(text: bytes) -> tuple[str, Any] | None:
    """What stands around the JSON, and its value."""
    found = _START.search(text, 0, _REMARK_BYTES)
    stop = max(text.rfind(b"]"), text.rfind(b"}")) + 1
    if not found or len(text) - stop > _REMARK_BYTES:
        return None
    inside = text[found.start() : stop].removeprefix(b"\xef\xbb\xbf")
    inside, breaks = _NEXT_VALUE.subn(b",", inside)
    try:
        value = jsonio.loads(b"[%b]" % inside if breaks else inside)
    except InvalidArgument:
        return None
    return readable(text[: found.start()] + text[stop:]), value


def _bulk(value: Any) -> tuple[str, Any]:
    """The collection or text that makes up most of the value, and the path to it."""
    path = ""
    for _ in range(2 * _DEPTH):
        if isinstance(value, str) or (isinstance(value, list) and len(value) >= FEWEST_ROWS):
            break
        sizes = {key: len(_json(item)) for key, item in islice(_items(value), 100)}
        key = max(sizes, key=sizes.__getitem__, default=None)
        if key is None or sizes[key] * 2 < sum(sizes.values()):
            break
        if not isinstance(value[key], str | list | dict):
            break
        path, value = path + (f"[{key}]" if isinstance(key, int) else f".{key}"), value[key]
    return path, value


def _items(collection: Any) -> Iterator[tuple[Any, Any]]:
    return iter(collection.items()) if isinstance(collection, dict) else enumerate(collection)


def _table(name: str, collection: Any, characters: int) -> list[str]:
    is_object = isinstance(collection, dict)
    keys = list(collection if is_object else range(len(collection)))
    values = list(collection.values()) if is_object else collection
    rows = values if _are_flat(values) else [_flat(value) for value in values]
    columns = _columns(rows)
    odd = _odd_fields(columns, len(rows))
    title = f"[{name or 'JSON'}: {count_of(len(rows), 'item')}{_tallies(columns, odd)}]"
    title = clipped(jsonio.well_formed(title), characters // 4)
    width = max(80, characters // 5)
    # With several odd rows to show, the others give up some of their length.
    plain = width * 2 // 3 if len(odd) > 2 else width

    def line(at: int) -> str:
        label = f"[{clipped(_json(keys[at]), 60)}] "
        text = _filled(values[at], 10 * width)
        if len(text) > (width if at in odd else plain):
            first = [*islice(rows[at], 1), *odd.get(at, ()), *rows[at]]
            fields = {field: rows[at][field] for field in first if field in rows[at]}
            is_odd_object = at in odd and isinstance(values[at], dict)
            text = clipped(_json(fields), width) if is_odd_object else _filled(values[at], plain)
        return label + text

    order = [0, *_oddest_first(odd, rows), len(rows) - 1, *range(min(len(rows), characters // 8))]
    order = list(dict.fromkeys(order))
    lines = fitting(map(line, order), characters - len(title) - 1)
    return [title, *(text for _, text in sorted(zip(order, lines, strict=False)))]


def _are_flat(values: list[Any]) -> bool:
    return (
        set(map(type, values)) == {dict}
        and max(map(len, values)) <= _MOST_FIELDS
        and _COLLECTIONS.isdisjoint(map(type, chain.from_iterable(map(dict.values, values))))
    )


def _flat(value: Any, prefix: str = "", depth: int = 0) -> Row:
    """A row's scalars by their paths."""
    if type(value) not in _COLLECTIONS:
        return {prefix: value}
    row: Row = {}
    for key, item in islice(_items(value), _MOST_FIELDS if isinstance(value, dict) else 3):
        path = f"{prefix}.{key}" if prefix else str(key)
        if type(item) not in _COLLECTIONS:
            row[path] = item
        elif depth < _DEPTH:
            row |= _flat(item, path, depth + 1)
    return row


def _columns(rows: list[Row]) -> dict[str, dict[int, Any]]:
    """Each field's values, by the number of their row."""
    fields = dict.fromkeys(chain.from_iterable(rows))
    if sum(map(len, rows)) == len(fields) * len(rows):
        return {field: dict(enumerate(map(itemgetter(field), rows))) for field in fields}
    columns: dict[str, dict[int, Any]] = {field: {} for field in fields}
    for at, row in enumerate(rows):
        for field, value in row.items():
            columns[field][at] = value
    return columns


def _odd_fields(columns: dict[str, dict[int, Any]], rows: int) -> dict[int, Counter[str]]:
    """For each odd row, how odd each of its fields is."""
    odd: defaultdict[int, Counter[str]] = defaultdict(Counter)
    limit = rare_below(rows)
    for field, column in columns.items():
        values = list(column.values())
        unusual = set(values) if len(column) < limit else _unusual(values)
        failures = _failures({value for value in set(values) if type(value) is str})
        if unusual or failures:
            for at, value in column.items():
                if weight := 3 * (value in unusual) + 2 * (value in failures):
                    odd[at][field] = weight
        if 0 < rows - len(column) < limit:
            for at in set(range(rows)) - column.keys():
                odd[at][field] = 1
    return odd


def _unusual(values: list[Any]) -> set[Any]:
    kinds = set(map(type, values))
    numbers = values if kinds <= _NUMBERS else [v for v in values if type(v) in _NUMBERS]
    if max(map(abs, numbers), default=0) >= _LARGEST_NUMBER:
        numbers = [number for number in numbers if abs(number) < _LARGEST_NUMBER]
    unusual = rare_values(values) | far_values(numbers)
    if kinds <= _NUMBERS:
        return unusual
    texts = [value for value in values if type(value) is str]
    plain = {text: text.translate(_DIGITS) for text in set(texts)}
    shapes = [plain[v] if type(v) is str else type(v).__name__ for v in values]
    if rare := rare_values(shapes) - {"int", "float"}:
        unusual |= {v for v, shape in zip(values, shapes, strict=True) if shape in rare}
    if any(" " in text for text in texts[:FEWEST_ROWS]):
        lines = "".join(text[:200].replace("\n", " ") + "\n" for text in texts)
        scores = oddness(jsonio.utf8(lines))
        unusual |= {texts[at] for at, score in scores.items() if score > 2}
    return unusual


def _failures(texts: set[str]) -> set[str]:
    joined = jsonio.utf8("\n".join(texts)).lower()
    signs = [sign for sign in (FAILURE, TROUBLE) if any(cue in joined for cue in sign.cues)]
    return {t for sign in signs for t in texts if sign.pattern.search(jsonio.utf8(t[:200]))}


def _oddest_first(odd: dict[int, Counter[str]], rows: list[Row]) -> list[int]:
    """A row that is odd in the same way as one before it counts for less."""
    seen: Counter[str] = Counter()
    scores = {}
    for at, fields in sorted(odd.items()):
        way = repr([(field, rows[at].get(field)) for field in fields]).translate(_DIGITS)
        scores[at] = (max(fields.values()) + min(len(fields), 4) / 2) * 0.8 ** seen[way]
        seen[way] += 1
    return sorted(scores, key=lambda at: -scores[at])[:_MOST_ODD]


def _tallies(columns: dict[str, dict[int, Any]], odd: dict[int, Counter[str]]) -> str:
    """The counts of fields that take few values, those with exceptions first."""
    telling = Counter(field for fields in odd.values() for field in fields)
    tallies = []
    for field in sorted(islice(columns, _MOST_FIELDS), key=lambda field: not telling[field]):
        values = columns[field].values()
        counts = Counter(values if len(set(islice(values, 60))) <= 4 else ())
        if 1 < len(counts) <= 4 and counts.total() >= FEWEST_ROWS:
            parts = (f"{clipped(_json(v), 20)} ×{n:,}" for v, n in counts.most_common())
            tallies.append(f"; {field or 'values'}: {', '.join(parts)}")
    return "".join(tallies[:2])


def _filled(value: Any, characters: int, left_out: Any = None) -> str:
    """The value in as much detail as fits."""
    text = ""
    details = [(max(characters // share, 24), 2 * _DEPTH) for share in (1, 4, 16)]
    for detail, depth in (*details, (24, 4), (12, 4), (24, 2), (12, 1)):
        if len(text := _outline(value, detail, depth, left_out)) <= characters:
            break
    return clipped(text, characters)


def _outline(value: Any, detail: int, depth: int, left_out: Any) -> str:
    if isinstance(value, str):
        return '"…"' if value is left_out else _json(clipped(value, detail))
    if not isinstance(value, dict | list) or not value:
        return _json(value)
    is_object = isinstance(value, dict)
    most = 0 if value is left_out or not depth else detail if is_object else max(1, detail // 12)
    parts = [
        f"{_json(key)}:" * is_object + _outline(item, detail, depth - 1, left_out)
        for key, item in islice(_items(value), most)
    ]
    if rest := len(value) - len(parts):
        parts.append(
            f"… {count_of(rest, 'more ' * bool(parts) + ('key' if is_object else 'item'))}"
        )
    return f"{{{','.join(parts)}}}" if is_object else f"[{','.join(parts)}]"


def _json(value: Any) -> str:
    return jsonio.dumps(value).decode()
