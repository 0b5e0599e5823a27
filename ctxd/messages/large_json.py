"""Reads and writes huge strings in pieces, since a JSON library holds the GIL throughout."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Raw, json

from ctxd.pacing import LARGE_BYTES, give_way

_STEP = 1 << 18
# Each level is one more pass. No dialect keeps text deeper.
_MOST_LEVELS = 8
# Where a character begins: not in an escape, a surrogate pair or a UTF-8 sequence.
_BOUNDARY = re.compile(rb"(?<!\\)\\(?!u[dD][c-fC-F])|(?<=[^\\]{6})[^\x80-\xbf]")


def decoded(data: bytes | Raw, levels: int = _MOST_LEVELS) -> Any:
    """As msgspec decodes it, and with its errors."""
    if len(data) < LARGE_BYTES or not levels:
        return json.decode(data)
    give_way(len(data))
    view = memoryview(data)
    ends = bytes([view[0], view[-1]])
    if ends == b"{}":
        fields = json.decode(data, type=dict[str, Raw])
        return {key: decoded(raw, levels - 1) for key, raw in fields.items()}
    if ends == b"[]":
        return [decoded(raw, levels - 1) for raw in json.decode(data, type=list[Raw])]
    if ends == b'""':
        text = "".join([json.decode(b'"%b"' % piece) for piece in _pieces(view[1:-1])])
        give_way(len(data))
        return text
    return json.decode(data)


def with_strings_encoded(value: Any) -> Any:
    """A value that msgspec encodes to the same bytes, and quickly."""
    if isinstance(value, dict):
        return {key: with_strings_encoded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_strings_encoded, value))
    if not isinstance(value, str) or len(value) < _STEP:
        return value
    pieces = [json.encode(value[at : at + _STEP])[1:-1] for at in range(0, len(value), _STEP)]
    return Raw(b"".join([b'"', *pieces, b'"']))


def _pieces(text: memoryview) -> Iterator[bytes]:
    start = 0
    while found := _BOUNDARY.search(text, start + _STEP):
        yield bytes(text[start : found.start()])
        start = found.start()
    yield bytes(text[start:])
