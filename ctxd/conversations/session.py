"""A conversation's place in this process: its lock, and its newest snapshot as far as is known."""

import threading

from ctxd.conversations.commit import commit
from ctxd.conversations.loading import load
from ctxd.conversations.pieces import Pieces
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.transition import Transition


class Session:
    def __init__(self, blank: Snapshot) -> None:
        self.lock = threading.RLock()
        self._snapshot = blank
        # Whether the store must be read before the snapshot is used.
        self.is_stale = True

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    def reload(self) -> None:
        self.is_stale = True
        self._snapshot, self.is_stale = load(self._snapshot), False

    def commit(self, transition: Transition) -> Snapshot:
        # A commit that fails may yet have been stored.
        self.is_stale = True
        self._snapshot, self.is_stale = commit(transition), False
        if transition.event is Event.TURN:
            self._snapshot.memos.pop(Pieces, None)
        elif transition.event in (Event.REDACTION, Event.TEXT_ALLOWED):
            # What is in memory was masked by the old rules.
            self._snapshot = self._snapshot.blank()
            self.reload()
        return self._snapshot
