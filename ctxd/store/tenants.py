"""Everything that a tenant has in the store, found from the schema so that no table is missed."""

from sqlalchemy import (
    ColumnElement,
    Connection,
    LargeBinary,
    String,
    Table,
    delete,
    func,
    literal,
    or_,
    select,
    union,
)

from ctxd.store.conversations import conversations
from ctxd.store.schema import whole_schema

# For a row's numbers and its entries in indexes.
_ROW_BYTES = 50


def names(connection: Connection) -> list[str]:
    tenants = union(*(select(table.c.tenant) for table in _tables() if "tenant" in table.c))
    return sorted(connection.scalars(tenants))


def conversation_count(connection: Connection, tenant: str) -> int:
    return connection.scalar(select(func.count()).where(conversations.c.tenant == tenant)) or 0


def conversation_ids(connection: Connection, tenant: str) -> list[str]:
    return list(connection.scalars(select(conversations.c.id).filter_by(tenant=tenant)))


def stored_bytes(connection: Connection, tenant: str) -> int:
    """About what its rows take, compressed as they are."""
    total = 0
    for table in _tables():
        sized = [column for column in table.c if isinstance(column.type, LargeBinary | String)]
        row = sum((func.coalesce(func.length(c), 0) for c in sized), literal(_ROW_BYTES))
        query = select(func.sum(row)).select_from(table).where(_owned(table, tenant))
        total += int(connection.scalar(query) or 0)
    return total


def remove_rows(connection: Connection, tenant: str) -> None:
    """For a tenant that has no conversation left."""
    for table in reversed(_tables()):
        if "tenant" in table.c:
            connection.execute(delete(table).where(table.c.tenant == tenant))


def _owned(table: Table, tenant: str) -> ColumnElement[bool]:
    """A row is a tenant's if it names it, goes with such a row, or such a row needs it."""
    if "tenant" in table.c:
        return table.c.tenant == tenant
    for key in table.foreign_keys:
        if key.ondelete == "CASCADE":
            return key.parent.in_(select(key.column).where(_owned(key.column.table, tenant)))
    first, *others = (
        key.column.in_(select(key.parent).where(_owned(other, tenant)))
        for other in _tables()
        for key in other.foreign_keys
        if key.column.table is table
    )
    return or_(first, *others)


def _tables() -> list[Table]:
    return whole_schema().sorted_tables
