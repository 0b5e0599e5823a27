"""The hashes of the texts that a tenant has erased."""

from collections.abc import Iterable

from sqlalchemy import Column, Connection, LargeBinary, Table, Text, bindparam, delete, select

from ctxd.store.database import batches, upsert
from ctxd.store.schema import metadata

erased_texts = Table(
    "erased_texts",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("needle", LargeBinary, primary_key=True),
)
_OF_TENANT = select(erased_texts.c.needle).filter_by(tenant=bindparam("tenant"))


def add(connection: Connection, tenant: str, needles: Iterable[bytes]) -> None:
    rows = [{"tenant": tenant, "needle": needle} for needle in needles]
    connection.execute(upsert(connection, erased_texts).on_conflict_do_nothing(), rows)


def remove(connection: Connection, tenant: str, needles: Iterable[bytes]) -> int:
    """Returns how many there were."""
    own = delete(erased_texts).filter_by(tenant=tenant)
    statements = (own.where(erased_texts.c.needle.in_(batch)) for batch in batches(needles))
    return sum(connection.execute(each).rowcount for each in statements)


def every(connection: Connection, tenant: str) -> list[bytes]:
    return list(connection.scalars(_OF_TENANT, {"tenant": tenant}))
