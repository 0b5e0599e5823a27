"""Connections and transactions, on SQLite or PostgreSQL.

A write is durable when its transaction ends. Database errors leave here as ctxd's own.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, make_url
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError
from zstandard import ZstdError

from ctxd.errors import Aborted, CtxdError, FailedPrecondition
from ctxd.store import migrate
from ctxd.store.engines import Backend, corrupt
from ctxd.store.engines.sqlite import Sqlite

T = TypeVar("T")

_BATCH = 200
_INSERT_TEXTS: dict[tuple[str, Table, bool, bool], str] = {}
# Faults that a database which can still be read may have.
_UNWRITABLE = ("DISK_FULL", "DATABASE_DENIED", "DATABASE_UNAVAILABLE")


class Database:
    def __init__(self, location: Path | str, *, upgrade: bool = True) -> None:
        """`location` is an SQLite file or a URL. Without `upgrade`, the schema stays as it is."""
        self.backend = Sqlite(str(location)) if isinstance(location, Path) else _backend(location)
        self._suspect = self._damaged = False
        try:
            with self.reading() as connection:
                current = migrate.is_current(connection)
            if upgrade and not current:
                with self._translated():
                    self.backend.initialise()
                with self.writing() as connection:
                    migrate.upgrade(connection)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent snapshot."""
        with self._translated(), self.backend.reading() as connection:
            yield connection

    @contextmanager
    def writing(self, *, concurrent: bool = False) -> Iterator[Connection]:
        """One transaction, with no other writer beside it in any daemon.

        A broken key or reference raises `Aborted`. Writers that are `concurrent` may overlap with
        each other: they must delete nothing, rely on keys alone, and try again when aborted.
        """
        try:
            with self.backend.writing(concurrent) as connection:
                yield connection
        except Exception as error:
            self._raise_own(error)
            raise

    def reclaim(self, *, scrub: bool = False) -> None:
        """Give deleted rows' space back to the disk, and leave no copy of them in the log.

        `scrub` rewrites the whole file, for the copies that moving rows between pages has left.
        """
        with self._translated():
            self.backend.reclaim(scrub)

    def probe(self) -> None:
        """Raises unless the database is usable. It writes only if it has seen a fault."""
        if self._damaged:
            raise corrupt()
        with self.reading() as connection:
            migrate.is_current(connection)
        if self._suspect:
            with self.writing() as connection:
                migrate.rewrite_revision(connection)
            self._suspect = False

    def faults(self) -> list[str]:
        """What a thorough check finds wrong. On SQLite it reads the whole file."""
        with self._translated():
            return self.backend.faults()

    def close(self) -> None:
        self.backend.close()

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._raise_own(error)
            raise

    def _raise_own(self, error: Exception) -> None:
        """Returns if the error is not the database's."""
        own: CtxdError | None = None
        cause = error.orig if isinstance(error, DBAPIError) else error
        if isinstance(error, IntegrityError):
            own = Aborted("CONFLICT", "Another writer came first. Try again.")
        elif isinstance(error, ZstdError):
            own = corrupt()
        elif isinstance(cause, self.backend.error):
            own = self.backend.translate(cause)
        if own:
            self._suspect |= own.reason in _UNWRITABLE
            self._damaged |= own.reason == "DATABASE_CORRUPT"
            raise own from None


def upsert(connection: Connection, table: Table) -> sqlite.Insert:
    """An INSERT with `on_conflict_do_nothing` and `on_conflict_do_update`, for this database."""
    # PostgreSQL's class has the same methods.
    dialect = import_module(f"sqlalchemy.dialects.{connection.dialect.name}")
    statement: sqlite.Insert = dialect.insert(table)
    return statement


def insert_rows(
    connection: Connection,
    table: Table,
    rows: list[tuple[Any, ...]],
    *,
    if_new: bool = False,
    adding: bool = False,
) -> None:
    """Each row has every column, in the table's order. `if_new` passes over rows that exist,
    and `adding` adds to their numbers.

    Every turn comes here, and binding rows to a statement costs SQLAlchemy more than storing them.
    """
    key = (connection.dialect.name, table, if_new, adding)
    if key not in _INSERT_TEXTS:
        insert, own = upsert(connection, table), connection.dialect
        statement = insert.on_conflict_do_nothing() if if_new else insert
        if adding:
            sums = {c.name: c + insert.excluded[c.name] for c in table.c if not c.primary_key}
            statement = insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums)
        dialect = own if own.positional else own.__class__(paramstyle="format")  # type: ignore[call-arg]
        _INSERT_TEXTS[key] = str(statement.compile(dialect=dialect))
    connection.exec_driver_sql(_INSERT_TEXTS[key], rows)


def batches(values: Iterable[T]) -> Iterator[list[T]]:
    """Lists for `IN`, since a statement takes only so many parameters."""
    rest = iter(values)
    while batch := list(islice(rest, _BATCH)):
        yield batch


def _backend(location: str) -> Backend:
    # The URL may hold a password, so no error quotes it.
    problem = "CTXD_DATABASE_URL must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:////FILE."
    try:
        url = make_url(location.strip())
    except (ArgumentError, ValueError):
        raise FailedPrecondition("INVALID_DATABASE_URL", problem) from None
    kind = url.get_backend_name().lower()
    if kind == "sqlite" and url.database and Path(url.database).is_absolute():
        return Sqlite(url.database)
    if kind not in ("postgresql", "postgres"):
        raise FailedPrecondition("INVALID_DATABASE_URL", problem)
    if "@" in (url.host or ""):
        problem = "In CTXD_DATABASE_URL, write each @ of the password as %40."
        raise FailedPrecondition("INVALID_DATABASE_URL", problem)
    if not find_spec("psycopg"):
        problem = "PostgreSQL needs a driver. Install ctxd with the extra: ctxd-daemon[postgres]."
        raise FailedPrecondition("EXTRA_MISSING", problem)

    from ctxd.store.engines.postgres import Postgres

    return Postgres(url)
