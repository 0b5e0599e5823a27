"""A conversation's tracked files, and the log of what happened to them."""

from collections.abc import Iterable, Mapping, Sequence

from cachetools import cached
from sqlalchemy import (
    Column,
    Connection,
    Executable,
    Integer,
    LargeBinary,
    Table,
    Text,
    delete,
    func,
    insert,
    select,
    update,
)

from ctxd.store.conversations import conversations, copy_rows, revisions
from ctxd.store.database import upsert
from ctxd.store.packing import pack, unpack
from ctxd.store.schema import conversation_column, metadata

tracked_files = Table(
    "tracked_files",
    metadata,
    conversation_column(),
    # Empty for the row that holds for all files.
    Column("path", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
    # The text that the model saw last, and the text that a host reported.
    Column("seen", LargeBinary),
    Column("reported", LargeBinary),
)

file_records = Table(
    "file_records",
    metadata,
    conversation_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("path", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

_ADD_RECORDS = insert(file_records)


def files(connection: Connection, key: int) -> dict[str, bytes]:
    query = select(tracked_files.c.path, tracked_files.c.data).filter_by(conversation=key)
    return dict(connection.execute(query).all())


def of_conversations(
    connection: Connection, tenant: str, path: str, ids: Sequence[str] | None
) -> list[tuple[str, bytes]]:
    """Each conversation's id and its row for a path. The one with the newest turn is first."""
    turns = select(revisions.c.created).filter_by(conversation=conversations.c.key, kind="turn")
    last_turn = turns.order_by(revisions.c.revision.desc()).limit(1).scalar_subquery()
    query = (
        select(conversations.c.id, tracked_files.c.data)
        .join_from(conversations, tracked_files)
        .where(conversations.c.tenant == tenant, tracked_files.c.path == path)
        .order_by(func.coalesce(last_turn, conversations.c.created).desc(), conversations.c.id)
    )
    rows = connection.execute(query if ids is None else query.where(conversations.c.id.in_(ids)))
    return [(id, data) for id, data in rows]


def text(connection: Connection, key: int, path: str, column: str) -> bytes | None:
    query = select(tracked_files.c[column]).filter_by(conversation=key, path=path)
    packed = connection.scalar(query)
    return None if packed is None else unpack(packed)


def put(
    connection: Connection, key: int, path: str, data: bytes, texts: Mapping[str, bytes | None]
) -> None:
    """A text column that `texts` does not name stays as it is."""
    values = {name: None if text is None else pack(text) for name, text in texts.items()}
    values["data"] = data
    connection.execute(_upsert(connection, *values), {"conversation": key, "path": path, **values})


# Building a statement costs more than running it.
@cached({}, key=lambda connection, *columns: (connection.dialect.name, *columns))
def _upsert(connection: Connection, *columns: str) -> Executable:
    new = upsert(connection, tracked_files)
    changed = {name: new.excluded[name] for name in columns}
    return new.on_conflict_do_update(index_elements=tracked_files.primary_key, set_=changed)


def records(connection: Connection, key: int) -> Sequence[tuple[str, bytes]]:
    query = select(file_records.c.path, file_records.c.data).filter_by(conversation=key)
    return [(path, data) for path, data in connection.execute(query.order_by("number"))]


def add_records(connection: Connection, key: int, new: Iterable[tuple[int, str, bytes]]) -> None:
    rows = [{"conversation": key, "number": n, "path": path, "data": data} for n, path, data in new]
    if rows:
        connection.execute(_ADD_RECORDS, rows)


def remove_record(connection: Connection, key: int, number: int) -> None:
    connection.execute(delete(file_records).filter_by(conversation=key, number=number))


def erase_texts(connection: Connection, key: int) -> None:
    own = update(tracked_files).filter_by(conversation=key)
    connection.execute(own.values(seen=None, reported=None))


def clear(connection: Connection, key: int) -> None:
    for table in (tracked_files, file_records):
        connection.execute(delete(table).filter_by(conversation=key))


def copy(connection: Connection, source: int, target: int) -> None:
    for table in (tracked_files, file_records):
        copy_rows(connection, table, source, target)
