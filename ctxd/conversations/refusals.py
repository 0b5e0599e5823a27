"""Remembers that a turn could not fit, for those who look back."""

import logging

from msgspec import Struct, msgpack

from ctxd.conversations.snapshot import Snapshot
from ctxd.errors import CtxdError
from ctxd.store import conversations as stored
from ctxd.store import refusals
from ctxd.store.database import Database

log = logging.getLogger(__name__)


class Refusal(Struct, frozen=True):
    after_revision: int
    time: float
    reason: str
    message: str


def note_refusal(database: Database, tenant: str, id: str, error: CtxdError, now: float) -> None:
    """A refused first turn leaves no conversation, and so no mark."""
    try:
        with database.writing() as connection:
            if key := stored.find(connection, tenant, id):
                revision = stored.newest_number(connection, key) or 0
                refusal = Refusal(revision, now, error.reason, error.message)
                refusals.put(connection, key, revision, msgpack.encode(refusal))
    except CtxdError as failure:
        log.warning("A refusal was not stored: %s", failure.reason)


def refusals_of(snapshot: Snapshot) -> list[Refusal]:
    with snapshot.database.reading() as connection:
        every = refusals.every(connection, snapshot.key)
    return [msgpack.decode(data, type=Refusal) for data in every]
