"""Splits a body that is too large for one request into continuations."""

from typing import Any

from ctxd.client.calls import new_request_id
from ctxd.client.sdk_values import as_json
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.messages import jsonio
from ctxd.v1.message_pb2 import Continuation

_HISTORY_KEYS = ("messages", "input", "contents")
_PIECE_BYTES = MAX_REQUEST_BYTES // 4


def pieces_of(body: dict[str, Any], last_id: str) -> list[tuple[str, Continuation]]:
    """Each with the id of its request. Empty if the body has no list to split."""
    key = next((key for key in _HISTORY_KEYS if isinstance(body.get(key), list)), None)
    if not key:
        return []
    entries, starts, size = body[key], [0], 0
    for index, entry in enumerate(entries):
        own = len(as_json(jsonio.dumps, entry))
        if size and size + own > _PIECE_BYTES:
            starts.append(index)
            size = 0
        size += own
    pieces, earlier = [], ""
    for start, stop in zip(starts, [*starts[1:], len(entries)], strict=True):
        more = stop < len(entries)
        data = as_json(jsonio.dumps, body | {key: entries[start:stop]})
        piece = Continuation(request_id=earlier, kept=start, body=data, more=more)
        earlier = new_request_id() if more else last_id
        pieces.append((earlier, piece))
    return pieces
