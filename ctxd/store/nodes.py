"""The tree of a conversation's history. An entry's bytes are stored once for each tenant."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from msgspec import msgpack
from sqlalchemy import (
    Column,
    Connection,
    Executable,
    ForeignKey,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    exists,
    select,
)

from ctxd.messages.entries import digest
from ctxd.messages.layout import Layout
from ctxd.store.database import batches, insert_rows
from ctxd.store.packing import pack, unpack
from ctxd.store.schema import conversation_column, metadata

contents = Table(
    "contents",
    metadata,
    # A hash of the tenant and the bytes.
    Column("id", LargeBinary, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

nodes = Table(
    "nodes",
    metadata,
    conversation_column(),
    Column("id", LargeBinary, primary_key=True),
    # Empty for the first entry of a history.
    Column("parent", LargeBinary, nullable=False),
    Column("position", Integer, nullable=False),
    Column("dialect", Text, nullable=False),
    Column("content", LargeBinary, ForeignKey("contents.id"), nullable=False, index=True),
    # As they were when the entry was first read, so that reading it may change freely.
    Column("identity", LargeBinary, nullable=False),
    Column("layout", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

_FIELDS = ("id", "parent", "position", "dialect", "identity", "layout")
_LAYOUT = msgpack.Decoder(Layout)
_OWN = (
    select(*nodes.c[_FIELDS], contents.c.data)
    .join_from(nodes, contents)
    .where(nodes.c.conversation == bindparam("key"))
)
_READ = _OWN.where(nodes.c.id.in_(bindparam("ids"))).order_by(nodes.c.position, nodes.c.id)
_REMOVE_UNUSED = delete(contents).where(
    contents.c.id.in_(bindparam("ids")), ~exists().where(nodes.c.content == contents.c.id)
)


class Node(NamedTuple):
    id: bytes
    parent: bytes
    position: int
    dialect: str
    raw: bytes
    identity: bytes
    layout: Layout


def content_id(tenant: str, raw: bytes) -> bytes:
    return digest(tenant.encode(), b"\0", raw)


def add(connection: Connection, tenant: str, key: int, new: Sequence[Node]) -> None:
    pairs = [(node, content_id(tenant, node.raw)) for node in new]
    # In one order, so that concurrent turns which share entries cannot deadlock.
    bodies = sorted((id, pack(node.raw)) for node, id in pairs)
    insert_rows(connection, contents, bodies, if_new=True)
    rows = [(key, *node[:4], id, node.identity, msgpack.encode(node.layout)) for node, id in pairs]
    insert_rows(connection, nodes, rows, if_new=True)


def branch(connection: Connection, key: int, head: bytes, start: int = 0) -> list[Node]:
    """The nodes from position `start` up to `head`, in order. It stops at a missing one."""
    rows = connection.execute(_branch(), {"key": key, "head": head, "start": start}).all()
    return sorted(map(_node, rows), key=lambda node: node.position)


def read(connection: Connection, key: int, ids: Sequence[bytes]) -> Iterator[Node]:
    """Each batch of them by position, so ids that are in that order stay in it."""
    for batch in batches(ids):
        yield from map(_node, connection.execute(_READ, {"key": key, "ids": batch}).all())


def find(connection: Connection, key: int, prefix: bytes) -> Node | None:
    """The node whose id starts so, on any branch."""
    query = _OWN.where(nodes.c.id.between(prefix, prefix + b"\xff" * 32))
    row = connection.execute(query.limit(1), {"key": key}).first()
    return _node(row) if row else None


def content_ids(connection: Connection, key: int) -> list[bytes]:
    return list(connection.scalars(select(nodes.c.content).filter_by(conversation=key).distinct()))


def remove_unused(connection: Connection, ids: Sequence[bytes]) -> None:
    """Delete those of the contents that no node refers to any more."""
    for batch in batches(ids):
        connection.execute(_REMOVE_UNUSED, {"ids": batch})


@cache
def _branch() -> Executable:
    own, start = nodes.c.conversation == bindparam("key"), bindparam("start", type_=Integer)
    columns = nodes.c[(*_FIELDS, "content", "conversation")]
    path = select(*columns).where(own, nodes.c.id == bindparam("head")).cte(recursive=True)
    # Not `own`: for a key that its statistics lack, PostgreSQL expects one row, and would read the
    # whole conversation again for each parent.
    is_parent = (nodes.c.conversation == path.c.conversation, nodes.c.id == path.c.parent)
    path = path.union_all(select(*columns).where(*is_parent, path.c.position > start))
    return (
        select(*path.c[_FIELDS], contents.c.data)
        .join_from(path, contents, path.c.content == contents.c.id)
        .where(path.c.position >= start)
    )


def _node(row: Sequence[Any]) -> Node:
    id, parent, position, dialect, identity, layout, data = row
    return Node(id, parent, position, dialect, unpack(data), identity, _LAYOUT.decode(layout))
