"""Edit history: for each workspace a checkpoint, and a short journal of what came after it."""

from collections.abc import Mapping

from sqlalchemy import (
    Column,
    Connection,
    LargeBinary,
    ScalarSelect,
    Table,
    Text,
    bindparam,
    delete,
    insert,
    select,
    update,
)

from ctxd.store.conversations import conversations
from ctxd.store.database import upsert
from ctxd.store.schema import metadata

edit_journals = Table(
    "edit_journals",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("workspace", Text, primary_key=True),
    # Random, and new with every write.
    Column("revision", Text, nullable=False),
    Column("journal", LargeBinary, nullable=False),
)

edit_checkpoints = Table(
    "edit_checkpoints",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("workspace", Text, primary_key=True),
    # A document's path, or empty for the list of edits.
    Column("part", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

_journal, _checkpoint = edit_journals.c, edit_checkpoints.c
_OWNED = (_journal.tenant == bindparam("owner"), _journal.workspace == bindparam("root"))
_REVISION = select(_journal.revision).where(*_OWNED)
_ADVANCE = update(edit_journals).where(*_OWNED, _journal.revision == bindparam("expected"))


def revision(connection: Connection, tenant: str, workspace: str) -> str:
    return connection.scalar(_REVISION, {"owner": tenant, "root": workspace}) or ""


def load(connection: Connection, tenant: str, workspace: str) -> tuple[dict[str, bytes], bytes]:
    """The checkpoint's parts, and the journal."""
    parts = select(_checkpoint.part, _checkpoint.content).filter_by(
        tenant=tenant, workspace=workspace
    )
    journal = select(_journal.journal).filter_by(tenant=tenant, workspace=workspace)
    return dict(connection.execute(parts).all()), connection.scalar(journal) or b""


def advance(
    connection: Connection, tenant: str, workspace: str, expected: str, new: str, journal: bytes
) -> bool:
    """Replace the journal, unless another writer came first."""
    values = {"revision": new, "journal": journal}
    if not expected:
        first = (
            upsert(connection, edit_journals).on_conflict_do_nothing().returning(_journal.tenant)
        )
        return bool(connection.scalar(first, {"tenant": tenant, "workspace": workspace, **values}))
    where = {"owner": tenant, "root": workspace, "expected": expected}
    return connection.execute(_ADVANCE, where | values).rowcount == 1


def save_parts(
    connection: Connection, tenant: str, workspace: str, parts: Mapping[str, bytes | None]
) -> None:
    """A part with no content is deleted."""
    owner = {"tenant": tenant, "workspace": workspace}
    connection.execute(
        delete(edit_checkpoints).filter_by(**owner).where(_checkpoint.part.in_(parts))
    )
    rows = [{**owner, "part": p, "content": c} for p, c in parts.items() if c is not None]
    connection.execute(insert(edit_checkpoints), rows)


def erase_for_tenant(connection: Connection, tenant: str | ScalarSelect[str]) -> None:
    for table in (edit_journals, edit_checkpoints):
        connection.execute(delete(table).where(table.c.tenant == tenant))


def erase_for_tenant_of(connection: Connection, key: int) -> None:
    """Every history of the tenant that has this conversation."""
    erase_for_tenant(
        connection, select(conversations.c.tenant).filter_by(key=key).scalar_subquery()
    )
