"""Marks of refused turns. They are not revisions, so a host's next try finds nothing changed."""

from sqlalchemy import Column, Connection, Integer, LargeBinary, Table, delete, select

from ctxd.store.database import upsert
from ctxd.store.schema import conversation_column, metadata

refusals = Table(
    "refusals",
    metadata,
    conversation_column(),
    # The revision that the conversation had. A host that keeps trying adds no rows.
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)


def put(connection: Connection, key: int, revision: int, data: bytes) -> None:
    statement = upsert(connection, refusals).values(conversation=key, revision=revision, data=data)
    connection.execute(
        statement.on_conflict_do_update(index_elements=refusals.primary_key, set_={"data": data})
    )


def every(connection: Connection, key: int) -> list[bytes]:
    query = select(refusals.c.data).filter_by(conversation=key).order_by(refusals.c.revision)
    return list(connection.scalars(query))


def remove_all(connection: Connection, key: int) -> None:
    connection.execute(delete(refusals).filter_by(conversation=key))
