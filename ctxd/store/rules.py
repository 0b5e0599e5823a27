"""Which rules are on, and the text of those that network callers sent."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sqlalchemy import (
    Boolean,
    Column,
    Connection,
    LargeBinary,
    Table,
    Text,
    bindparam,
    delete,
    select,
    update,
)

from ctxd.store.database import upsert
from ctxd.store.schema import metadata

rules = Table(
    "rules",
    metadata,
    Column("tenant", Text, primary_key=True),
    # Empty for the global rules.
    Column("workspace", Text, primary_key=True),
    Column("on_disk", Boolean, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("enabled", Boolean, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

# A kind and a path.
Name = tuple[str, str]


class RuleSet(NamedTuple):
    tenant: str
    workspace: str
    on_disk: bool


class Stored(NamedTuple):
    enabled: bool
    content: bytes


# Building a statement costs more than running it, and a turn that follows rules runs this.
_OF_SHELF = select(*rules.c["kind", "path", "enabled", "content"]).filter_by(
    **{name: bindparam(name) for name in RuleSet._fields}
)


def of_rule_set(connection: Connection, rule_set: RuleSet) -> dict[Name, Stored]:
    rows = connection.execute(_OF_SHELF, rule_set._asdict())
    return {(kind, path): Stored(enabled, content) for kind, path, enabled, content in rows}


def put(connection: Connection, rule_set: RuleSet, files: Mapping[Name, bytes]) -> None:
    """New rules are on, and known ones keep their toggle."""
    insert = upsert(connection, rules)
    statement = insert.on_conflict_do_update(
        index_elements=rules.primary_key, set_={"content": insert.excluded.content}
    )
    rows = [
        rule_set._asdict() | {"kind": kind, "path": path, "enabled": True, "content": content}
        for (kind, path), content in files.items()
    ]
    if rows:
        connection.execute(statement, rows)


def remove(connection: Connection, rule_set: RuleSet, name: Name) -> None:
    connection.execute(delete(rules).filter_by(**rule_set._asdict(), kind=name[0], path=name[1]))


def toggle(connection: Connection, rule_set: RuleSet, name: Name, enabled: bool) -> None:
    rule = update(rules).filter_by(**rule_set._asdict(), kind=name[0], path=name[1])
    connection.execute(rule.values(enabled=enabled))


def rewrite(connection: Connection, tenant: str, change: Callable[[bytes], bytes]) -> None:
    """Change the text of all the tenant's rules."""
    for row in connection.execute(select(rules).filter_by(tenant=tenant)).all():
        if (content := change(row.content)) != row.content:
            rule_set = RuleSet(tenant, row.workspace, row.on_disk)
            put(connection, rule_set, {(row.kind, row.path): content})
