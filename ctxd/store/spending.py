"""What each tenant's turns have cost, as running totals."""

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Float,
    Integer,
    Table,
    Text,
    delete,
    func,
    select,
)

from ctxd.store.database import insert_rows
from ctxd.store.schema import metadata

# Every turn adds to a row, so a tenant has several, and its conversations seldom wait for one.
_SHARDS = 32

spending = Table(
    "spending",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("shard", Integer, primary_key=True, autoincrement=False),
    Column("turns", BigInteger, nullable=False),
    Column("unpriced_turns", BigInteger, nullable=False),
    Column("cost", Float(53), nullable=False),
    Column("everything", Float(53), nullable=False),
    sqlite_with_rowid=False,
)

# The table's columns after its key.
Sums = tuple[int, int, float, float]


def add(connection: Connection, tenant: str, conversation: int, sums: Sums) -> None:
    insert_rows(connection, spending, [(tenant, conversation % _SHARDS, *sums)], adding=True)


def total(connection: Connection, tenant: str) -> Sums:
    sums = (func.coalesce(func.sum(each), 0) for each in spending.c if not each.primary_key)
    query = select(*sums).where(spending.c.tenant == tenant)
    turns, unpriced, cost, everything = connection.execute(query).one()
    # A turn may have been counted before a reset, and corrected after it.
    return max(0, int(turns)), max(0, int(unpriced)), max(0.0, cost), max(0.0, everything)


def clear(connection: Connection, tenant: str) -> None:
    connection.execute(delete(spending).where(spending.c.tenant == tenant))
