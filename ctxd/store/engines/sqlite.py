"""SQLite: one file in WAL mode, and one connection that writes."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from sqlalchemy import URL, Connection, Table, create_engine, event

from ctxd.errors import CtxdError, FailedPrecondition, ResourceExhausted, Unavailable
from ctxd.locked_files import open_databases
from ctxd.store.engines import corrupt

# The first with RETURNING.
_OLDEST = (3, 35)
_READERS = 20
_RECLAIM_SECONDS = 2
_POLL_SECONDS = 0.01
_WAIT_FOR_LOCKS = "busy_timeout = 10000"
_PRAGMAS = (
    _WAIT_FOR_LOCKS,
    "foreign_keys = ON",
    "synchronous = FULL",
    # On macOS a plain fsync leaves data in the drive's cache.
    "fullfsync = ON",
    "secure_delete = ON",
    # The log would keep the size of the largest transaction.
    f"journal_size_limit = {16 * 2**20}",
)


class Sqlite:
    name = "SQLite"
    error: type[Exception] = sqlite3.Error

    def __init__(self, path: str) -> None:
        if sqlite3.sqlite_version_info < _OLDEST:
            problem = (
                f"This Python has SQLite {sqlite3.sqlite_version}, and ctxd needs 3.35 or later."
                " Use a Python with a newer one, such as uv's or conda's."
            )
            raise FailedPrecondition("SQLITE_TOO_OLD", problem)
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
        self._path = path
        open_databases[self] = os.path.realpath(path)
        # The device and inode of the file that is open.
        self._file: tuple[int, int] | None = None
        self._write_lock = threading.Lock()
        self._closing = threading.Event()
        self._checkpoints = ThreadPoolExecutor(1, "ctxd-checkpoint")

    @cached_property
    def _writer(self) -> Connection:
        return self._engine.connect()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        self.check_in_place()
        with self._engine.connect() as connection:
            if not self._file:
                self._file = self._identify()
            _driver(connection).execute("BEGIN")
            yield connection

    @contextmanager
    def writing(self, concurrent: bool) -> Iterator[Connection]:
        with self._write_lock, self._writer.begin():
            self.check_in_place()
            _driver(self._writer).execute("BEGIN IMMEDIATE")
            yield self._writer
            # A long transaction may have outlasted the file.
            self.check_in_place()

    def check_in_place(self) -> None:
        """SQLite would go on writing to a file that the next daemon does not open."""
        if self._file and self._identify() != self._file:
            problem = "The database has been moved or deleted. Put it back, or restart ctxd."
            raise FailedPrecondition("DATABASE_MOVED", problem)

    def translate(self, error: BaseException) -> CtxdError | None:
        name: str = getattr(error, "sqlite_errorname", "")
        # The index of the log is the first thing to grow when a database is opened.
        if name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE"):
            return ResourceExhausted.disk_full()
        if name in ("", "SQLITE_ERROR"):
            return None
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return corrupt()
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            problem = "ctxd cannot open or write its database. Check its folder and permissions."
            return FailedPrecondition("DATABASE_DENIED", problem)
        problem = f"The database failed: {error}. Try again, or run `ctxd doctor`."
        return Unavailable("DATABASE_UNAVAILABLE", problem)

    def initialise(self) -> None:
        self._run("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")

    def reclaim(self, scrub: bool = False) -> None:
        """A long reader, such as a backup, needs the old pages. They go as soon as it ends."""
        try:
            # `secure_delete` misses the copies that a row left behind as it moved between pages.
            self._run("VACUUM" if scrub else "PRAGMA incremental_vacuum")
        finally:
            if not self._checkpoint():
                with suppress(TimeoutError):
                    self._checkpoints.submit(self._retry_checkpoint).result(_RECLAIM_SECONDS)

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
        self._closing.set()
        self._checkpoints.shutdown()
        with self._write_lock:
            if "_writer" in vars(self):
                # SQLite leaves the log of a file that has moved, and the writes in it, behind.
                if self._identify() != self._file:
                    with suppress(sqlite3.Error):
                        _driver(self._writer).execute("PRAGMA wal_checkpoint(TRUNCATE)")
                self._writer.close()
            self._engine.dispose()
        open_databases.pop(self, None)

    def _identify(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self._path)  # noqa: PTH116
        except FileNotFoundError:
            return None
        return status.st_dev, status.st_ino

    def _retry_checkpoint(self) -> None:
        while not self._closing.wait(_POLL_SECONDS):
            if self._checkpoint():
                return

    def _checkpoint(self) -> bool:
        """Whether the log is now empty. Waiting for readers here would hold up every writer."""
        with self._write_lock:
            driver = _driver(self._writer)
            driver.execute("PRAGMA busy_timeout = 0")
            try:
                [(busy, *_)] = driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                driver.execute(f"PRAGMA {_WAIT_FOR_LOCKS}")
        return not busy

    def _run(self, script: str) -> None:
        with self._write_lock:
            _driver(self._writer).executescript(script)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _driver(connection: Connection) -> Any:
    return connection.connection.driver_connection
