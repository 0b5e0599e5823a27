"""Chooses which conversations stay in memory."""

import random
import time
from collections import OrderedDict
from typing import NamedTuple

from ctxd.conversations.pieces import Pieces
from ctxd.conversations.session import Session
from ctxd.conversations.snapshot import Snapshot

Name = tuple[str, str]

# The newest one stays whatever its size.
_MOST_BYTES = 256 * 2**20
_ACTIVE_SECONDS = 300


class _Held(NamedTuple):
    session: Session
    size: int
    used: float


class Recent:
    """One thread at a time may use it."""

    def __init__(self) -> None:
        self._held: OrderedDict[Name, _Held] = OrderedDict()
        self._bytes = 0

    def keep(self, session: Session) -> None:
        snapshot, now = session.snapshot, time.monotonic()
        name, size = (snapshot.tenant, snapshot.id), _size(snapshot)
        if old := self._held.pop(name, None):
            self._bytes -= old.size
        while self._held and self._bytes + size > _MOST_BYTES:
            self._bytes -= self._held.pop(self._least_needed(now)).size
        if snapshot.key or Pieces in snapshot.memos:
            self._held[name] = _Held(session, size, now)
            self._bytes += size

    def _least_needed(self, now: float) -> Name:
        """The oldest, if it has gone quiet. Active ones take turns, so the oldest is due next."""
        oldest = next(iter(self._held))
        if now - self._held[oldest].used > _ACTIVE_SECONDS:
            return oldest
        return random.choice(list(self._held))


def _size(snapshot: Snapshot) -> int:
    # An entry is held as bytes and as text, beside its costs and stubs.
    entries, size = snapshot.history.in_memory
    memos: int = sum(getattr(memo, "held_bytes", 0) for memo in snapshot.memos.values())
    return 50_000 + 3 * size + 1300 * entries + 200 * len(snapshot.history) + memos
