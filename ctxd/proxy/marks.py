"""What a request says about its conversation: the marks of its history, and its agent's hint."""

import threading
from collections.abc import Mapping
from typing import NamedTuple

from cachetools import FIFOCache

from ctxd.messages import jsonio
from ctxd.messages.entries import digest, read_entry
from ctxd.messages.request import Request
from ctxd.pacing import paced

# The first row whose first header is there names the conversation. The others tell subagents apart.
_HINTS = (
    ("x-claude-code-session-id", "x-claude-code-agent-id"),
    # Codex
    ("thread-id",),
    # opencode
    ("x-session-id",),
)
_GENERATION = 100_000
_MOST_UNSTORED = 10_000


def hint_in(headers: Mapping[str, str]) -> bytes:
    for names in _HINTS:
        if headers.get(names[0]):
            return digest(jsonio.utf8(ascii([headers.get(name) for name in names])))
    return b""


class Trail(NamedTuple):
    # The id of the last node before the model's first reply.
    opening: bytes
    marks: list[bytes]


class Marks:
    """A mark is the id of the node that ends one of the model's replies.

    Ids are hash chains, so a mark stands for all of the history up to it. An entry is parsed only
    the first time that it is seen.
    """

    def __init__(self) -> None:
        # A node's id and whether it is the model's, by a hash of its parent and its bytes. Two
        # plain dicts take a tenth of an LRU cache's time, and need no lock.
        self._new: dict[int, tuple[bytes, bool]] = {}
        self._old: dict[int, tuple[bytes, bool]] = {}
        # How far the requests went that were not stored.
        self._unstored = FIFOCache[tuple[str, bytes], bool](_MOST_UNSTORED)
        self._unstored_lock = threading.Lock()

    def note_unstored(self, tenant: str, trail: Trail) -> None:
        with self._unstored_lock:
            self._unstored[tenant, trail.marks[-1] if trail.marks else trail.opening] = True

    def continues_unstored(self, tenant: str, trail: Trail) -> bool:
        """Whether it adds a reply to such a request."""
        return any((tenant, id) in self._unstored for id in (trail.opening, *trail.marks[:-1]))

    def of(self, tenant: str, request: Request) -> Trail:
        """A reply that the model has only begun has none."""
        if len(self._new) > _GENERATION:
            self._old, self._new = self._new, {}
        new, old, dialect = self._new, self._old, request.dialect
        marks, parent, in_reply, scope = [], b"", False, hash((tenant, dialect.name))
        opening = b""
        for position, raw in enumerate(paced(request.history), len(request.frame.leading)):
            key = hash((scope, parent, raw))
            if not (node := new.get(key)):
                if not (node := old.get(key)):
                    entry = read_entry(dialect, raw, position)
                    node = digest(parent, entry.identity), entry.message.from_model
                new[key] = node
            if in_reply and not node[1]:
                marks.append(parent)
            parent, in_reply = node
            if not (marks or in_reply):
                opening = parent
        return Trail(opening, marks)
