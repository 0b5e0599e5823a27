"""SQLite: one file in WAL mode, and one connection that writes."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event

from ctxd.errors import CtxdError, ResourceExhausted, Unavailable
from ctxd.store.engines import corrupt

_READERS = 20
_PRAGMAS = (
    "busy_timeout = 10000",
    "foreign_keys = ON",
    "synchronous = FULL",
    # On macOS a plain fsync leaves data in the drive's cache.
    "fullfsync = ON",
    "secure_delete = ON",
)


class Sqlite:
    name = "SQLite"
    error: type[Exception] = sqlite3.Error

    def __init__(self, path: str) -> None:
        # The driver begins no transaction by itself: `reading` and `writing` do.
        self._engine = create_engine(
            URL.create("sqlite", database=path),
            hide_parameters=True,
            pool_size=_READERS,
            max_overflow=-1,
            pool_use_lifo=True,
            connect_args={"isolation_level": None},
        )
        event.listen(self._engine, "connect", _configure)
        self._write_lock = threading.Lock()

    @cached_property
    def _writer(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            _driver(connection).execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self, concurrent: bool) -> Iterator[Connection]:
        with self._write_lock, self._writer.begin():
            _driver(self._writer).execute("BEGIN IMMEDIATE")
            yield self._writer

    def translate(self, error: BaseException) -> CtxdError | None:
        name = getattr(error, "sqlite_errorname", None)
        # The index of the log is the first thing to grow when a database is opened.
        if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
            return ResourceExhausted.disk_full()
        if not name:
            return None
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return corrupt()
        problem = f"The database failed: {error}. Try again, or run `ctxd doctor`."
        return Unavailable("DATABASE_UNAVAILABLE", problem)

    def initialise(self) -> None:
        self._run("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")

    def reclaim(self) -> None:
        self._run("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)")

    def faults(self) -> list[str]:
        with self.reading() as connection:
            pages = connection.exec_driver_sql("PRAGMA integrity_check(10)").scalars().all()
            dangling = set(connection.exec_driver_sql("PRAGMA foreign_key_check").scalars())
        return [
            *(" ".join(fault.split()) for fault in pages if fault != "ok"),
            *(f"Rows of {table} refer to rows that are gone." for table in sorted(dangling)),
        ]

    def continue_keys(self, connection: Connection, table: Table) -> None:
        """SQLite does so by itself."""

    def close(self) -> None:
        with self._write_lock:
            if "_writer" in vars(self):
                self._writer.close()
            self._engine.dispose()

    def _run(self, script: str) -> None:
        with self._write_lock:
            _driver(self._writer).executescript(script)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection
