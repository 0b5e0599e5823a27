"""Where each line of requests through the proxy has got to, so that the next one can be placed."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import (
    Column,
    Connection,
    Float,
    Integer,
    LargeBinary,
    Table,
    Text,
    bindparam,
    func,
    select,
    update,
)

from ctxd.store.conversations import conversations, properties
from ctxd.store.database import batches, insert_rows
from ctxd.store.nodes import nodes
from ctxd.store.packing import unpack
from ctxd.store.schema import conversation_column, metadata

tips = Table(
    "tips",
    metadata,
    conversation_column(),
    # The line's last turn.
    Column("revision", Integer, primary_key=True, autoincrement=False),
    # The nodes that end the model's first reply in that turn's history, and its last.
    Column("opening", LargeBinary, nullable=False, index=True),
    Column("node", LargeBinary, nullable=False, index=True),
    # A hash of the name that the agent gives its conversation, if it gives one.
    Column("hint", LargeBinary, nullable=False),
    Column("base_url", Text, nullable=False, index=True),
    Column("used", Float(53), nullable=False),
    sqlite_with_rowid=False,
)

_MOST_CANDIDATES = 32


class Tip(NamedTuple):
    conversation: int
    revision: int
    opening: bytes
    node: bytes
    hint: bytes
    base_url: str
    used: float


class Found(NamedTuple):
    tip: Tip
    conversation_id: str
    # Whether no other line has had a turn in the conversation since.
    is_current: bool


_others = tips.alias()
_newest = select(func.max(_others.c.revision)).where(_others.c.conversation == tips.c.conversation)
_FOUND = (
    select(*tips.c, conversations.c.id, tips.c.revision == _newest.scalar_subquery())
    .join_from(tips, conversations)
    # With a bare column, SQLite would rather walk all of the tenant's conversations.
    .where(conversations.c.tenant.concat("") == bindparam("tenant"))
    .order_by((tips.c.hint == bindparam("hint")).desc(), tips.c.used.desc())
    .limit(_MOST_CANDIDATES)
)
_AT_EITHER = _FOUND.where(tips.c.node.in_([bindparam("one"), bindparam("other")]))
_OPENING_WITH = _FOUND.where(tips.c.opening == bindparam("opening"))
_MOVE = update(tips).where(
    tips.c.conversation == bindparam("key"), tips.c.revision == bindparam("earlier")
)


def at_either(
    connection: Connection, tenant: str, hint: bytes, one: bytes, other: bytes
) -> list[Found]:
    """Those with the hint come first, and then the last used."""
    values = {"tenant": tenant, "hint": hint, "one": one, "other": other}
    return [_found(*row) for row in connection.execute(_AT_EITHER, values)]


def opening_with(connection: Connection, tenant: str, hint: bytes, opening: bytes) -> list[Found]:
    """In the same order."""
    values = {"tenant": tenant, "hint": hint, "opening": opening}
    return [_found(*row) for row in connection.execute(_OPENING_WITH, values)]


def of_conversation(connection: Connection, tenant: str, id: str, base_url: str) -> Tip | None:
    query = select(tips).join(conversations).filter_by(tenant=tenant, id=id)
    row = connection.execute(query.where(tips.c.base_url == base_url).limit(1)).first()
    return Tip(*row) if row else None


def longest_holders(connection: Connection, keys: set[int], path: Sequence[bytes]) -> set[int]:
    """Those of the conversations that have the most of a path of nodes."""
    for batch in batches(reversed(path)):
        query = (
            select(nodes.c.conversation, func.max(nodes.c.position))
            .where(nodes.c.conversation.in_(keys), nodes.c.id.in_(batch))
            .group_by(nodes.c.conversation)
        )
        if reached := dict(connection.execute(query).all()):
            furthest = max(reached.values())
            return {key for key, position in reached.items() if position == furthest}
    return keys


def put(connection: Connection, new: Tip, replacing: Tip | None) -> None:
    if replacing:
        values = dict(zip(Tip._fields[1:], new[1:], strict=True))
        place = {"key": replacing.conversation, "earlier": replacing.revision}
        if connection.execute(_MOVE, values | place).rowcount:
            return
    insert_rows(connection, tips, [new], if_new=True)


def conversation_ids(connection: Connection, base_urls: Sequence[str], limit: int) -> list[str]:
    """The last used first."""
    query = (
        select(conversations.c.id)
        .join_from(tips, conversations)
        .where(tips.c.base_url.in_(base_urls))
        .group_by(conversations.c.id)
        .order_by(func.max(tips.c.used).desc())
    )
    return list(connection.scalars(query.limit(limit)))


def property_values(connection: Connection, tenant: str, id: str, name: str) -> list[bytes]:
    """A property of one conversation; or, with no id, of all that the proxy has served."""
    served = conversations.c.key.in_(select(tips.c.conversation))
    query = (
        select(properties.c.data)
        .join_from(properties, conversations)
        .where(properties.c.name == name, conversations.c.tenant == tenant)
        .where(conversations.c.id == id if id else served)
    )
    return [unpack(data) for data in connection.scalars(query)]


def _found(*row: object) -> Found:
    return Found._make([Tip._make(row[:-2]), row[-2], bool(row[-1])])
