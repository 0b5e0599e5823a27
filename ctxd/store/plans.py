"""Plans. Each is much like the one before it, so most are compressed against that one."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import (
    Column,
    Connection,
    Integer,
    LargeBinary,
    Table,
    bindparam,
    delete,
    func,
    select,
)

from ctxd.store.database import insert_rows
from ctxd.store.packing import pack, unpack
from ctxd.store.schema import conversation_column, metadata

# Reading a plan takes all of its run up to it.
_LONGEST_RUN = 32

plans = Table(
    "plans",
    metadata,
    conversation_column(),
    # The revision that made it, and that of the plan before its cut.
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("parent", Integer),
    # It applies to any branch whose entry number `reach` is the node `anchor`.
    Column("reach", Integer, nullable=False),
    Column("anchor", LargeBinary, nullable=False),
    Column("data", LargeBinary, nullable=False),
    # The first plan of its run. Null for one that is stored whole.
    Column("base", Integer),
)


class PlanHeader(NamedTuple):
    id: int
    # None where there is no cut to undo; zero where undoing leaves no plan.
    parent: int | None
    reach: int
    anchor: bytes


class PlanRun(NamedTuple):
    """A run of plans of which only the first is stored whole."""

    base: int
    length: int
    # The last one's bytes.
    data: bytes


# The header of a plan that has nothing before it to undo to.
FIRST_PLAN = PlanHeader(0, parent=None, reach=0, anchor=b"")

_HEADER = plans.c[PlanHeader._fields]
_OWN = plans.c.conversation == bindparam("key")
_BASE = select(func.coalesce(plans.c.base, plans.c.id)).where(_OWN, plans.c.id == bindparam("id"))
_RUN = (
    select(*_HEADER, plans.c.data)
    .where(_OWN, plans.c.id.between(_BASE.correlate(None).scalar_subquery(), bindparam("id")))
    .order_by(plans.c.id)
)


def add(
    connection: Connection, key: int, header: PlanHeader, data: bytes, last: PlanRun | None
) -> PlanRun:
    """`last` ends with the conversation's newest plan. Without it, this one is stored whole."""
    if not last or last.length >= _LONGEST_RUN:
        insert_rows(connection, plans, [(key, *header, pack(data), None)])
        return PlanRun(header.id, 1, data)
    insert_rows(connection, plans, [(key, *header, pack(data, last.data), last.base)])
    return PlanRun(last.base, last.length + 1, data)


def read(connection: Connection, key: int, id: int) -> tuple[PlanHeader, PlanRun]:
    rows, data = connection.execute(_RUN, {"key": key, "id": id}).all(), b""
    for row in rows:
        data = unpack(row.data, data)
    return PlanHeader(*rows[-1][:-1]), PlanRun(rows[0].id, len(rows), data)


def headers(connection: Connection, key: int) -> list[PlanHeader]:
    """The newest first."""
    query = select(*_HEADER).where(_OWN).order_by(plans.c.id.desc())
    return [PlanHeader(*row) for row in connection.execute(query, {"key": key})]


def every(connection: Connection, key: int) -> Iterator[tuple[PlanHeader, bytes]]:
    """The oldest first."""
    query, data = select(*_HEADER, plans.c.data, plans.c.base).where(_OWN), b""
    for *header, packed, base in connection.execute(query.order_by(plans.c.id), {"key": key}).all():
        data = unpack(packed, b"" if base is None else data)
        yield PlanHeader(*header), data


def first_after(connection: Connection, key: int, parent: int) -> int:
    """The id of the plan that was cut from this one."""
    query = select(func.min(plans.c.id)).filter_by(conversation=key, parent=parent)
    return connection.scalar(query) or 0


def remove_all(connection: Connection, key: int) -> None:
    connection.execute(delete(plans).filter_by(conversation=key))
