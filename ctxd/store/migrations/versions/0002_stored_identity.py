"""Stores each node's identity and layout, stores plans as changes, and adds the newer tables.

It runs in one transaction, so a daemon that is killed in the middle leaves schema 0001 whole.
"""

from functools import lru_cache

import sqlalchemy as sa
from alembic import op
from msgspec import msgpack

from ctxd.store.first_format import identity_and_layout
from ctxd.store.packing import unpack

revision = "0002"
down_revision = "0001"

_BATCH = 500
_NODE = ("conversation", "id", "parent", "position", "dialect", "content")


def upgrade() -> None:
    _create_owned(
        "properties",
        sa.Column("name", sa.Text(), primary_key=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.execute("INSERT INTO properties SELECT conversation, name, data FROM attachments")
    op.drop_table("attachments")
    _create_owned(
        "outlines",
        sa.Column("reader", sa.LargeBinary(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    op.add_column("plans", sa.Column("base", sa.Integer()))
    op.create_table(
        "spending",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("shard", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("turns", sa.BigInteger(), nullable=False),
        sa.Column("unpriced_turns", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Float(53), nullable=False),
        sa.Column("everything", sa.Float(53), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "shard", name="pk_spending"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "erased_texts",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("needle", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("tenant", "needle", name="pk_erased_texts"),
    )
    _rewrite_nodes()
    _create_tables_of_the_past()
    _create_proxy_tables()


def _create_owned(name: str, *columns: sa.schema.SchemaItem, rowid: bool = True) -> sa.Table:
    """A table whose rows belong to a conversation."""
    key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    owner = sa.ForeignKey("conversations.key", ondelete="CASCADE", name=f"fk_{name}_conversation")
    first = sa.Column("conversation", key, owner, primary_key=True, autoincrement=False)
    named = sa.PrimaryKeyConstraint(name=f"pk_{name}")
    return op.create_table(name, first, *columns, named, sqlite_with_rowid=rowid)


def _create_proxy_tables() -> None:
    op.create_table(
        "base_urls",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("local", sa.Boolean(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("group_name", sa.Text(), nullable=False),
        sa.Column("created", sa.Float(53), nullable=False),
        sa.Column("binding", sa.LargeBinary(), nullable=False),
        sa.Column("requests", sa.BigInteger(), nullable=False),
        sa.Column("tokens_before", sa.BigInteger(), nullable=False),
        sa.Column("tokens_after", sa.BigInteger(), nullable=False),
        sa.Column("unpriced", sa.BigInteger(), nullable=False),
        sa.Column("cost", sa.Float(53), nullable=False),
        sa.Column("everything", sa.Float(53), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_base_urls"),
        sa.UniqueConstraint("tenant", "fingerprint", name="uq_base_urls_tenant_fingerprint"),
    )
    _create_owned(
        "tips",
        sa.Column("revision", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("opening", sa.LargeBinary(), nullable=False),
        sa.Column("node", sa.LargeBinary(), nullable=False),
        sa.Column("hint", sa.LargeBinary(), nullable=False),
        sa.Column("base_url", sa.Text(), nullable=False),
        sa.Column("used", sa.Float(53), nullable=False),
        rowid=False,
    )
    for column in ("opening", "node", "base_url"):
        op.create_index(f"ix_tips_{column}", "tips", [column])


def _create_tables_of_the_past() -> None:
    _create_owned(
        "frames",
        sa.Column("until", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("is_whole", sa.Boolean(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )
    _create_owned(
        "refusals",
        sa.Column("revision", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
    )


def _rewrite_nodes() -> None:
    op.execute(f"CREATE TABLE old_nodes AS SELECT {', '.join(_NODE)} FROM nodes")
    op.create_index("ix_old_nodes", "old_nodes", ["conversation", "id"])
    op.drop_table("nodes")
    content = sa.ForeignKey("contents.id", name="fk_nodes_content")
    nodes = _create_owned(
        "nodes",
        sa.Column("id", sa.LargeBinary(), primary_key=True),
        sa.Column("parent", sa.LargeBinary(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("dialect", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), content, nullable=False),
        sa.Column("identity", sa.LargeBinary(), nullable=False),
        sa.Column("layout", sa.LargeBinary(), nullable=False),
        rowid=False,
    )
    _copy_nodes(op.get_bind(), nodes)
    op.create_index("ix_nodes_content", "nodes", ["content"])
    op.drop_table("old_nodes")


def _copy_nodes(connection: sa.Connection, nodes: sa.Table) -> None:
    old = sa.table("old_nodes", *(sa.column(name, nodes.c[name].type) for name in _NODE))
    contents = sa.table("contents", sa.column("id"), sa.column("data"))
    order = old.c["conversation", "id"]
    page = sa.select(old, contents.c.data).join(contents, contents.c.id == old.c.content)
    page = page.order_by(*order).limit(_BATCH)

    @lru_cache(1)
    def erased_in(conversation: int) -> dict[bytes, bytes]:
        """A tombstone has the identity of the message that it replaced."""
        query = "SELECT data FROM properties WHERE conversation = :key AND name = 'redactions'"
        data = connection.scalar(sa.text(query), {"key": conversation})
        redactions = msgpack.decode(unpack(data)) if data else {}
        return {raw: identity for identity, raw in redactions.items()}

    after: tuple[object, object] = (0, b"")
    while True:
        new = []
        for *values, data in connection.execute(page.where(sa.tuple_(*order) > after)):
            row, raw = dict(zip(_NODE, values, strict=True)), unpack(data)
            identity, layout = identity_and_layout(row["dialect"], raw)
            identity = erased_in(row["conversation"]).get(raw, identity)
            new.append(row | {"identity": identity, "layout": msgpack.encode(layout)})
        if not new:
            return
        connection.execute(nodes.insert(), new)
        after = (new[-1]["conversation"], new[-1]["id"])
