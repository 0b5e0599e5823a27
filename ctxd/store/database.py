"""Connections and transactions, on SQLite or PostgreSQL.

A write is durable when its transaction ends. Database errors leave here as ctxd's own.
"""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import DBAPIError, IntegrityError

from ctxd.errors import Aborted, CtxdError, DataLoss, ResourceExhausted, Unavailable
from ctxd.store.migrate import migrate

_PRAGMAS = (
    "busy_timeout = 10000",
    "foreign_keys = ON",
    "synchronous = FULL",
    # On macOS a plain fsync leaves data in the drive's cache.
    "fullfsync = ON",
    "secure_delete = ON",
)
_INSERTS: dict[tuple[str, Table], sqlite.Insert] = {}


class Database:
    def __init__(self, path: Path) -> None:
        url = URL.create("sqlite", database=str(path))
        # The driver begins no transaction by itself: `reading` and `writing` do.
        self._engine = create_engine(
            url, hide_parameters=True, max_overflow=-1, connect_args={"isolation_level": None}
        )
        event.listen(self._engine, "connect", _configure)
        self._write_lock = threading.Lock()
        with _translated():
            self._writer = self._engine.connect()
        migrate(self)

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        with _translated(), self._engine.connect() as connection:
            _driver(connection).execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction. A broken key or reference raises `Aborted`."""
        with self._write_lock, _translated(), self._writer.begin():
            _driver(self._writer).execute("BEGIN IMMEDIATE")
            yield self._writer

    def initialise(self) -> None:
        """Settings of the file itself, which must come before its first table."""
        with self._write_lock, _translated():
            _driver(self._writer).execute("PRAGMA auto_vacuum = INCREMENTAL")
            _driver(self._writer).execute("PRAGMA journal_mode = WAL")

    def reclaim(self) -> None:
        """Give deleted rows' space back to the disk, and leave no copy of them in the log."""
        with self._write_lock, _translated():
            _driver(self._writer).executescript(
                "PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)"
            )

    def close(self) -> None:
        with self._write_lock:
            self._writer.close()
            self._engine.dispose()


def upsert(connection: Connection, table: Table) -> sqlite.Insert:
    """An INSERT with `on_conflict_do_nothing` and `on_conflict_do_update`, for this database."""
    return sqlite.insert(table)


def insert_new(connection: Connection, table: Table) -> sqlite.Insert:
    """An INSERT that passes over rows that exist. It is built once: that costs as much as a run."""
    key = (connection.dialect.name, table)
    if key not in _INSERTS:
        _INSERTS[key] = upsert(connection, table).on_conflict_do_nothing()
    return _INSERTS[key]


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except IntegrityError:
        raise Aborted("CONFLICT", "Another writer came first. Try again.") from None
    except DBAPIError as error:
        raise _translate(error.orig) from error
    except sqlite3.Error as error:
        raise _translate(error) from error


def _translate(error: BaseException | None) -> CtxdError:
    name = getattr(error, "sqlite_errorname", "")
    if name == "SQLITE_FULL":
        return ResourceExhausted("DISK_FULL", "The disk is full. Free some space and try again.")
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        problem = "The database is damaged, and was left as it is. Restore it or move it away."
        return DataLoss("DATABASE_CORRUPT", problem)
    return Unavailable("DATABASE_UNAVAILABLE", f"The database failed: {error}. Try again.")
