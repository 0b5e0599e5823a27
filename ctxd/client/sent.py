"""What a client has sent of each conversation, so that the next turn can leave that out."""

import threading
from collections import OrderedDict
from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

from ctxd.client.likeness import likeness
from ctxd.client.sdk_values import as_json
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.messages import jsonio
from ctxd.v1.message_pb2 import Continuation

# It leaves room for the options. Past it, the whole history goes in pieces.
_MAX_CONTINUATION_BYTES = MAX_REQUEST_BYTES - 2**20
_REMEMBERED_BYTES = 64 * 2**20
# What the two copies of an entry take besides its text.
_ENTRY_BYTES = 1000


class SentHistory(NamedTuple):
    """A copy of a turn's history, which the daemon has too."""

    request_id: str
    key: str
    entries: list[Any]
    likenesses: list[Any]
    # At least the memory that it takes.
    size: int


class SentHistories:
    """Those of the conversations last prepared, for services that make a handle for each turn."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recent: OrderedDict[str, SentHistory] = OrderedDict()
        self._size = 0

    def get(self, id: str) -> SentHistory | None:
        return self._recent.get(id)

    def put(self, id: str, sent: SentHistory | None) -> None:
        with self._lock:
            if old := self._recent.pop(id, None):
                self._size -= old.size
            if sent and sent.size <= _REMEMBERED_BYTES:
                self._recent[id] = sent
                self._size += sent.size
            while self._size > _REMEMBERED_BYTES:
                self._size -= self._recent.popitem(last=False)[1].size


class Frozen(NamedTuple):
    """A copy of a body that nothing the host does later can change."""

    # Its history lacks the first `kept` entries of the `last` one.
    rest: dict[str, Any]
    last: SentHistory | None = None
    kept: int = 0

    @property
    def whole(self) -> dict[str, Any]:
        if not (last := self.last):
            return self.rest
        return self.rest | {last.key: _continued(last.entries, self.kept, self.rest[last.key])}

    def continuation(self) -> Continuation | None:
        if not self.last or len(data := as_json(jsonio.dumps, self.rest)) > _MAX_CONTINUATION_BYTES:
            return None
        return Continuation(request_id=self.last.request_id, kept=self.kept, body=data)

    def history(self, request_id: str, key: str) -> SentHistory:
        new, last = self.rest[key], self.last or SentHistory("", key, [], [], 0)
        return SentHistory(
            request_id,
            key,
            _continued(last.entries, self.kept, new),
            _continued(last.likenesses, self.kept, list(map(likeness, new))),
            last.size - _size(last.entries[self.kept :]) + _size(new),
        )


def frozen(body: dict[str, Any], last: SentHistory | None) -> Frozen:
    """It copies only new entries. Copying all would set off the host's full garbage collections."""
    entries = body.get(last.key) if last else None
    if last and isinstance(entries, list) and (kept := _agreement(entries, last)):
        return Frozen(as_json(jsonio.copied, body | {last.key: entries[kept:]}), last, kept)
    return Frozen(as_json(jsonio.copied, body))


def _agreement(entries: list[Any], last: SentHistory) -> int:
    """Hosts edit old messages in place, so each is looked at: the only cost that grows."""
    for index in compress(count(), map(ne, last.likenesses, entries)):
        # An SDK's object equals the likeness of its JSON only once it is plain too.
        if likeness(last.entries[index]) != as_json(jsonio.copied, entries[index]):
            return index
        last.likenesses[index] = likeness(entries[index])
    return min(len(last.entries), len(entries))


def _continued(old: list[Any], kept: int, new: list[Any]) -> list[Any]:
    return (old if kept == len(old) else old[:kept]) + new


def _size(entries: list[Any]) -> int:
    return len(jsonio.dumps(entries)) + _ENTRY_BYTES * len(entries) if entries else 0
