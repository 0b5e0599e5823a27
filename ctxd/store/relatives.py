"""Which conversations got content from which, by a fork or a grant."""

from collections.abc import Collection

from sqlalchemy import Column, Connection, Table, exists, or_, select

from ctxd.store.artifacts import artifacts
from ctxd.store.conversations import conversations, copy_rows
from ctxd.store.database import insert_new
from ctxd.store.nodes import nodes
from ctxd.store.schema import Key, conversation_column, metadata

sources = Table(
    "sources",
    metadata,
    conversation_column(),
    # The key of a conversation that it descends from, which may have been deleted.
    Column("source", Key, primary_key=True, autoincrement=False, index=True),
)


def inherit(connection: Connection, source: int, target: int) -> None:
    connection.execute(insert_new(connection, sources), {"conversation": target, "source": source})
    copy_rows(connection, sources, source, target)


def holding(
    connection: Connection, key: int, node_ids: Collection[bytes], artifact_ids: Collection[str]
) -> list[str]:
    """The ids of a conversation's relatives that have any of the nodes or artifacts."""
    other = conversations.c.key
    family = [key, *connection.scalars(select(sources.c.source).filter_by(conversation=key))]
    descendants = select(sources.c.conversation).where(sources.c.source.in_(family))
    holds = or_(
        exists().where(nodes.c.conversation == other, nodes.c.id.in_(node_ids)),
        exists().where(artifacts.c.conversation == other, artifacts.c.id.in_(artifact_ids)),
    )
    is_related = or_(other.in_(family), other.in_(descendants))
    query = select(conversations.c.id).where(is_related, other != key, holds)
    return list(connection.scalars(query.order_by(other)))
