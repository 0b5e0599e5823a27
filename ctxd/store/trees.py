"""Queries over all branches of a history, for grants, exports and erasure."""

from collections.abc import Iterable

from msgspec import msgpack
from sqlalchemy import Connection, select, update

from ctxd.messages.layout import layout_of
from ctxd.messages.model import Entry
from ctxd.store.conversations import copy_rows
from ctxd.store.database import batches, insert_rows
from ctxd.store.nodes import content_id, contents, nodes, remove_unused
from ctxd.store.packing import pack


def node_ids(connection: Connection, key: int) -> list[bytes]:
    """Each parent before its children."""
    query = select(nodes.c.id).filter_by(conversation=key).order_by(nodes.c.position, nodes.c.id)
    return list(connection.scalars(query).all())


def copy(connection: Connection, source: int, target: int, ids: Iterable[bytes]) -> None:
    """Between conversations of one tenant, which share the nodes' bytes."""
    for batch in batches(ids):
        copy_rows(connection, nodes, source, target, nodes.c.id.in_(batch))


def overwrite(connection: Connection, tenant: str, key: int, id: bytes, entry: Entry) -> None:
    """Give a node other bytes. Its old ones go, unless another node has them."""
    old = connection.scalars(select(nodes.c.content).filter_by(conversation=key, id=id)).all()
    new = content_id(tenant, entry.raw)
    insert_rows(connection, contents, [(new, pack(entry.raw))], if_new=True)
    values = {"content": new, "layout": msgpack.encode(layout_of(entry))}
    connection.execute(update(nodes).filter_by(conversation=key, id=id).values(values))
    remove_unused(connection, old)
