"""What each tenant has used of its summarisers in the present hour or day."""

from sqlalchemy import BigInteger, Column, Connection, Table, Text, case

from ctxd.store.database import upsert
from ctxd.store.schema import metadata

allowances = Table(
    "allowances",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("period", BigInteger, nullable=False),
    Column("used", BigInteger, nullable=False),
)


def use(connection: Connection, tenant: str, kind: str, period: int, amount: int) -> int:
    """Add to a period's total, and return that. Each period starts from nothing."""
    insert = upsert(connection, allowances).values(
        tenant=tenant, kind=kind, period=period, used=amount
    )
    old, new = allowances.c, insert.excluded
    is_later = new.period > old.period
    added = {
        "used": case((is_later, new.used), else_=old.used + new.used),
        "period": case((is_later, new.period), else_=old.period),
    }
    statement = insert.on_conflict_do_update(index_elements=[old.tenant, old.kind], set_=added)
    used: int = connection.execute(statement.returning(old.used)).scalar_one()
    return used
