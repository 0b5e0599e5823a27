"""Reads the bytes of a conversation's own rows, found from the schema so that none is missed."""

from collections.abc import Iterator

from sqlalchemy import Connection, LargeBinary, select
from zstandard import FRAME_HEADER

from ctxd.store import frames, plans
from ctxd.store.nodes import nodes
from ctxd.store.packing import unpack
from ctxd.store.schema import whole_schema

_READ_APART = (nodes, plans.plans, frames.frames)


def own_values(connection: Connection, key: int) -> Iterator[bytes]:
    """Unpacked. Messages and saved output are not among them."""
    for table in whole_schema().sorted_tables:
        columns = [column for column in table.c if isinstance(column.type, LargeBinary)]
        if columns and "conversation" in table.c and table not in _READ_APART:
            for row in connection.execute(select(*columns).filter_by(conversation=key)).all():
                for value in filter(None, row):
                    yield unpack(value) if value.startswith(FRAME_HEADER) else value
    yield from (data for _, data in plans.every(connection, key))
    yield from frames.every(connection, key)
