"""The proxy's base URLs, and how much has gone through each."""

from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Connection,
    Float,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from ctxd.caller import Caller
from ctxd.store.schema import metadata

base_urls = Table(
    "base_urls",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    # Whether a local caller made it.
    Column("local", Boolean, nullable=False),
    Column("token", Text, nullable=False),
    # A hash of all that it was asked for with.
    Column("fingerprint", LargeBinary, nullable=False),
    Column("group_name", Text, nullable=False),
    Column("created", Float(53), nullable=False),
    Column("binding", LargeBinary, nullable=False),
    Column("requests", BigInteger, nullable=False),
    Column("tokens_before", BigInteger, nullable=False),
    Column("tokens_after", BigInteger, nullable=False),
    Column("unpriced", BigInteger, nullable=False),
    Column("cost", Float(53), nullable=False),
    Column("everything", Float(53), nullable=False),
    UniqueConstraint("tenant", "fingerprint"),
)


class UrlTotals(NamedTuple):
    requests: int = 0
    tokens_before: int = 0
    tokens_after: int = 0
    # The requests of unknown price; the others' dollars as they were sent, and with no cut.
    unpriced: int = 0
    cost: float = 0
    everything: float = 0


class Row(NamedTuple):
    id: str
    tenant: str
    local: bool
    token: str
    fingerprint: bytes
    group_name: str
    created: float
    binding: bytes
    totals: UrlTotals = UrlTotals()


_OWN = Row._fields[:-1]
_ALL = select(*base_urls.c[(*_OWN, *UrlTotals._fields)])
_NAMED = base_urls.c.id == bindparam("named")
_FIND = _ALL.where(_NAMED)
_ADD_UP = (
    update(base_urls)
    .where(_NAMED)
    .values({name: base_urls.c[name] + bindparam(f"more_{name}") for name in UrlTotals._fields})
)


def add(connection: Connection, new: Row) -> Row:
    """Returns the one with the same fingerprint instead, if there is one."""
    same = _ALL.filter_by(tenant=new.tenant, fingerprint=new.fingerprint)
    if found := connection.execute(same).first():
        return _row(*found)
    values = dict(zip(_OWN, new, strict=False)) | new.totals._asdict()
    connection.execute(insert(base_urls).values(values))
    return new


def find(connection: Connection, id: str) -> Row | None:
    found = connection.execute(_FIND, {"named": id}).first()
    return _row(*found) if found else None


def listed(connection: Connection, caller: Caller, group: str, after: str, limit: int) -> list[Row]:
    query = _ALL.where(*_seen_by(caller), base_urls.c.id > after).order_by(base_urls.c.id)
    query = query.where(base_urls.c.group_name == group) if group else query
    return [_row(*found) for found in connection.execute(query.limit(limit))]


def remove(connection: Connection, caller: Caller, id: str) -> bool:
    statement = delete(base_urls).where(*_seen_by(caller), base_urls.c.id == id)
    return bool(connection.execute(statement).rowcount)


def exist(connection: Connection) -> bool:
    """For any tenant."""
    return connection.scalar(select(base_urls.c.id).limit(1)) is not None


def add_up(connection: Connection, id: str, more: UrlTotals) -> None:
    values = {f"more_{name}": value for name, value in more._asdict().items()}
    connection.execute(_ADD_UP, {"named": id, **values})


def _seen_by(caller: Caller) -> list[ColumnElement[bool]]:
    """A local caller's URL would give a network caller any upstream, and the disk."""
    own = base_urls.c.tenant == caller.tenant
    return [own] if caller.local else [own, ~base_urls.c.local]


def _row(*values: object) -> Row:
    return Row._make([*values[: len(_OWN)], UrlTotals._make(values[len(_OWN) :])])
