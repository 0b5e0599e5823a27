"""The frames that a conversation had before its present one, which is its property `setup`.

Each is much like the one after it, so most are compressed against that one.
"""

from collections.abc import Iterator

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    Integer,
    LargeBinary,
    Table,
    delete,
    func,
    select,
)

from ctxd.store.conversations import properties
from ctxd.store.database import insert_rows
from ctxd.store.packing import pack, unpack
from ctxd.store.schema import conversation_column, metadata

# About one in so many is stored whole. It is prime, so that no rhythm of revisions misses it.
_WHOLE_EVERY = 61

frames = Table(
    "frames",
    metadata,
    conversation_column(),
    # The revision that brought the next one.
    Column("until", Integer, primary_key=True, autoincrement=False),
    Column("is_whole", Boolean, nullable=False),
    Column("data", LargeBinary, nullable=False),
)


def retire(connection: Connection, key: int, revision: int, new: bytes) -> None:
    """Keep the present frame. Call it before the new one is written."""
    is_whole = revision % _WHOLE_EVERY == 0
    data = pack(_present(connection, key), b"" if is_whole else new)
    insert_rows(connection, frames, [(key, revision, is_whole, data)])


def read(connection: Connection, key: int, revision: int) -> bytes:
    """The frame that a revision had."""
    later = (frames.c.conversation == key, frames.c.until > revision)
    whole = connection.scalar(select(func.min(frames.c.until)).where(*later, frames.c.is_whole))
    query = select(frames.c.is_whole, frames.c.data).where(*later).order_by(frames.c.until.desc())
    data = _present(connection, key)
    for row in connection.execute(query.where(frames.c.until <= whole) if whole else query):
        data = unpack(row.data, b"" if row.is_whole else data)
    return data


def every(connection: Connection, key: int) -> Iterator[bytes]:
    query = select(frames.c.is_whole, frames.c.data).filter_by(conversation=key)
    data = _present(connection, key)
    for row in connection.execute(query.order_by(frames.c.until.desc())).all():
        data = unpack(row.data, b"" if row.is_whole else data)
        yield data


def remove_all(connection: Connection, key: int) -> None:
    connection.execute(delete(frames).filter_by(conversation=key))


def _present(connection: Connection, key: int) -> bytes:
    data = connection.scalar(select(properties.c.data).filter_by(conversation=key, name="setup"))
    return unpack(data) if data else b""
