"""Conversations and their revisions.

A conversation's state is its newest revision. Writing revision n+1 is the compare-and-swap: a
second writer breaks the primary key, and its whole transaction fails.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import (
    Column,
    ColumnElement,
    Connection,
    Float,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    delete,
    func,
    insert,
    literal,
    select,
)

from ctxd.store.database import insert_rows, upsert
from ctxd.store.packing import pack, unpack
from ctxd.store.schema import Key, conversation_column, metadata

conversations = Table(
    "conversations",
    metadata,
    Column("key", Key, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("id", Text, nullable=False),
    Column("created", Float(53), nullable=False),
    UniqueConstraint("tenant", "id"),
    # A key is never used again, so that no cache mistakes a new conversation for a deleted one.
    sqlite_autoincrement=True,
)

revisions = Table(
    "revisions",
    metadata,
    conversation_column(),
    Column("revision", Integer, primary_key=True, autoincrement=False),
    Column("kind", Text, nullable=False),
    Column("created", Float(53), nullable=False),
    Column("state", LargeBinary, nullable=False),
    Column("detail", LargeBinary, nullable=False),
    Column("request_id", Text, nullable=False),
    # For a turn whose view was not the history itself: the entry at which they part.
    Column("view_departs", Integer),
    sqlite_with_rowid=False,
)

# What changes too seldom to be written with every revision.
properties = Table(
    "properties",
    metadata,
    conversation_column(),
    Column("name", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

# A cache of what a load needs to know about hidden steps. `reader` tells which code made it.
outlines = Table(
    "outlines",
    metadata,
    conversation_column(),
    Column("reader", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
)


class Revision(NamedTuple):
    revision: int
    kind: str
    created: float
    state: bytes
    detail: bytes = b""
    request_id: str = ""
    view_departs: int | None = None


class Listed(NamedTuple):
    id: str
    created: float
    # The detail of the newest revision that was a turn.
    last_turn: bytes | None
    newest: Revision


_REVISION = revisions.c[Revision._fields]
_OWN_REVISIONS = select(*_REVISION).where(revisions.c.conversation == bindparam("key"))
_NEWEST = _OWN_REVISIONS.order_by(revisions.c.revision.desc()).limit(1)
_NEWEST_NUMBER = select(func.max(revisions.c.revision)).where(
    revisions.c.conversation == bindparam("key")
)
# Building a statement costs more than running it, and each load runs these.
_FIND = select(conversations.c.key).filter_by(tenant=bindparam("tenant"), id=bindparam("id"))
_REVISIONS_AFTER = (
    _OWN_REVISIONS.where(revisions.c.revision > bindparam("after"))
    .order_by(revisions.c.revision)
    .limit(bindparam("limit"))
)
_PROPERTIES = select(properties.c.name, properties.c.data).filter_by(conversation=bindparam("key"))
_OUTLINE = select(outlines.c.data).filter_by(
    conversation=bindparam("key"), reader=bindparam("reader")
)
_REMOVE_OUTLINE = delete(outlines).filter_by(conversation=bindparam("key"))


def find(connection: Connection, tenant: str, id: str) -> int | None:
    key: int | None = connection.scalar(_FIND, {"tenant": tenant, "id": id})
    return key


def create(connection: Connection, tenant: str, id: str, now: float) -> int:
    statement = insert(conversations).values(tenant=tenant, id=id, created=now)
    key: int = connection.execute(statement.returning(conversations.c.key)).scalar_one()
    return key


def remove(connection: Connection, key: int) -> None:
    connection.execute(delete(conversations).filter_by(key=key))


def listed(
    connection: Connection, tenant: str, after: str, limit: int, ids: Sequence[str] | None = None
) -> list[Listed]:
    """A page of conversations, or of those with some `ids`, in the order of their ids."""
    own = revisions.alias()
    newest = select(func.max(own.c.revision)).where(own.c.conversation == conversations.c.key)
    turns = select(own.c.detail).where(
        own.c.conversation == conversations.c.key, own.c.kind == "turn"
    )
    last_turn = turns.order_by(own.c.revision.desc()).limit(1).scalar_subquery()
    query = (
        select(conversations.c.id, conversations.c.created, last_turn, *_REVISION)
        .join_from(conversations, revisions)
        .where(revisions.c.revision == newest.scalar_subquery())
        .where(conversations.c.tenant == tenant, conversations.c.id > after)
        .order_by(conversations.c.id)
        .limit(limit)
    )
    rows = connection.execute(query if ids is None else query.where(conversations.c.id.in_(ids)))
    return [Listed(id, created, turn, Revision(*rest)) for id, created, turn, *rest in rows]


def add_revision(connection: Connection, key: int, revision: Revision) -> None:
    insert_rows(connection, revisions, [(key, *revision)])


def newest_number(connection: Connection, key: int) -> int | None:
    number: int | None = connection.scalar(_NEWEST_NUMBER, {"key": key})
    return number


def newest_revision(connection: Connection, key: int) -> Revision:
    return Revision(*connection.execute(_NEWEST, {"key": key}).one())


def revisions_after(connection: Connection, key: int, after: int, limit: int) -> list[Revision]:
    rows = connection.execute(_REVISIONS_AFTER, {"key": key, "after": after, "limit": limit})
    return [Revision(*row) for row in rows]


def read_revision(connection: Connection, key: int, number: int) -> Revision | None:
    found = revisions_after(connection, key, number - 1, 1)
    return found[0] if found and found[0].revision == number else None


def numbers_of(connection: Connection, key: int, kind: str) -> list[int]:
    """Those of the revisions of one kind, in order."""
    query = select(revisions.c.revision).filter_by(conversation=key, kind=kind)
    return list(connection.scalars(query.order_by(revisions.c.revision)))


def revisions_of(connection: Connection, key: int, *kinds: str) -> list[Revision]:
    query = _OWN_REVISIONS.where(revisions.c.kind.in_(kinds)).order_by(revisions.c.revision)
    return [Revision(*row) for row in connection.execute(query, {"key": key})]


def views_departing_at(connection: Connection, key: int, index: int) -> list[Revision]:
    query = _OWN_REVISIONS.where(revisions.c.view_departs == index)
    return [Revision(*row) for row in connection.execute(query, {"key": key})]


def has_request(connection: Connection, key: int, request_id: str, after: int) -> bool:
    query = _OWN_REVISIONS.where(revisions.c.revision > after, revisions.c.request_id == request_id)
    return connection.execute(query.limit(1), {"key": key}).first() is not None


def read_properties(connection: Connection, key: int) -> dict[str, bytes]:
    return {name: unpack(data) for name, data in connection.execute(_PROPERTIES, {"key": key})}


def write_properties(connection: Connection, key: int, values: Mapping[str, bytes]) -> None:
    statement = upsert(connection, properties)
    statement = statement.on_conflict_do_update(
        index_elements=properties.primary_key, set_={"data": statement.excluded.data}
    )
    rows = [
        {"conversation": key, "name": name, "data": pack(data)} for name, data in values.items()
    ]
    connection.execute(statement, rows)


def read_outline(connection: Connection, key: int, reader: bytes) -> bytes | None:
    data = connection.scalar(_OUTLINE, {"key": key, "reader": reader})
    return unpack(data) if data else None


def write_outline(connection: Connection, key: int, reader: bytes, data: bytes) -> None:
    remove_outline(connection, key)
    insert_rows(connection, outlines, [(key, reader, pack(data))])


def remove_outline(connection: Connection, key: int) -> None:
    connection.execute(_REMOVE_OUTLINE, {"key": key})


def copy_rows(
    connection: Connection, table: Table, source: int, target: int, *only: ColumnElement[bool]
) -> None:
    """Give one conversation a copy of another's rows in a table. Rows that it has already stay."""
    others = [column for column in table.c if column.name != "conversation"]
    rows = select(literal(target, Key), *others).where(table.c.conversation == source, *only)
    names = ["conversation", *(column.name for column in others)]
    connection.execute(upsert(connection, table).from_select(names, rows).on_conflict_do_nothing())
