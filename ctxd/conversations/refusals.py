"""Remembers that a turn could not fit, for those who look back."""

import logging

from msgspec import Struct, msgpack

from ctxd.conversations.registry import Conversations
from ctxd.conversations.snapshot import Snapshot
from ctxd.errors import CtxdError
from ctxd.store import conversations as stored
from ctxd.store import refusals

log = logging.getLogger(__name__)


class Refusal(Struct, frozen=True):
    after_revision: int
    time: float
    reason: str
    message: str


def note_refusal(conversations: Conversations, tenant: str, id: str, error: CtxdError) -> None:
    """A refused first turn leaves an empty conversation, to hold the mark."""
    try:
        with conversations.open(tenant, id, create=True) as now, now.database.writing() as to:
            # Another daemon may have deleted it since.
            if stored.find(to, tenant, id) == now.key:
                refusal = Refusal(now.revision, now.clock(), error.reason, error.message)
                refusals.put(to, now.key, now.revision, msgpack.encode(refusal))
    except CtxdError as failure:
        log.warning("A refusal was not stored: %s", failure.reason)


def refusals_of(snapshot: Snapshot) -> list[Refusal]:
    with snapshot.database.reading() as connection:
        every = refusals.every(connection, snapshot.key)
    return [msgpack.decode(data, type=Refusal) for data in every]
