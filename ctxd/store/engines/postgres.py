"""PostgreSQL, shared by any number of daemons.

One advisory lock puts writers in a row, as SQLite's file lock does. It ends with its transaction,
so a daemon that dies holds nothing.
"""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from urllib.parse import unquote

import psycopg
from sqlalchemy import URL, Column, Connection, Table, Text, create_engine, func, select
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.compiler import compiles

from ctxd.errors import (
    Aborted,
    CtxdError,
    FailedPrecondition,
    InvalidArgument,
    ResourceExhausted,
    Unavailable,
)
from ctxd.store.engines import corrupt

log = logging.getLogger(__name__)

_CONNECTIONS = 20
# The URL may set each otherwise. A server that has vanished is noticed in about half a minute.
_DEFAULTS = {
    "application_name": "ctxd",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "4",
    "tcp_user_timeout": "30000",
}
_DRIVER = {
    # It begins no transaction by itself: `_transaction` does.
    "autocommit": True,
    # Behind a pooler, a prepared statement's name may stand for another client's statement.
    "prepare_threshold": None,
}
_LOCK = int.from_bytes(b"ctxd")
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# Each statement after the lock must see what the last writer did, so there is no snapshot here.
# The server ends the transaction of a daemon that is frozen or cut off while it has the lock.
_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED;"
    " SET LOCAL idle_in_transaction_session_timeout = '20s';"
    " SET LOCAL lock_timeout = '60s';"
    " SELECT pg_advisory_xact_lock{}({})"
)
_WRITES = {False: _WRITE.format("", _LOCK), True: _WRITE.format("_shared", _LOCK)}


@compiles(Text, "postgresql")
def _text_in_byte_order(kind: Text, compiler: Any, **options: Any) -> str:
    """Columns sort and compare as in SQLite, whatever the server's locale."""
    return 'TEXT COLLATE "C"' if isinstance(options.get("type_expression"), Column) else "TEXT"


class Postgres:
    name = "PostgreSQL"
    error: type[Exception] = psycopg.Error

    def __init__(self, url: URL) -> None:
        # In libpq's URLs, a host may be the escaped path of a socket's folder.
        host = url.host and unquote(url.host)
        self._engine = create_engine(
            url.set(drivername="postgresql+psycopg", host=host, query=_DEFAULTS | dict(url.query)),
            hide_parameters=True,
            pool_size=_CONNECTIONS,
            max_overflow=-1,
            pool_use_lifo=True,
            use_native_hstore=False,
            connect_args=_DRIVER,
        )

    def reading(self) -> AbstractContextManager[Connection]:
        return self._transaction(_READ)

    def writing(self, concurrent: bool) -> AbstractContextManager[Connection]:
        return self._transaction(_WRITES[concurrent])

    def check_in_place(self) -> None:
        """It has no file."""

    def translate(self, error: BaseException) -> CtxdError | None:
        """The server's own words may quote a row or name a host, so no caller gets them."""
        state = getattr(error, "sqlstate", None) or ""
        if state.startswith("40"):
            return Aborted("CONFLICT", "Another writer came first. Try again.")
        if state == "53100":
            return ResourceExhausted.disk_full()
        if state in ("XX001", "XX002"):
            return corrupt()
        if isinstance(error, psycopg.DataError) or state.startswith("54"):
            problem = "A name is too long or holds NUL, or a number is too large, for the database."
            return InvalidArgument("UNSTORABLE_VALUE", f"{problem} Choose another.")
        if state in ("42501", "25006", "3F000"):
            problem = "ctxd may not create or change its tables. Check its role in PostgreSQL."
            return FailedPrecondition("DATABASE_DENIED", problem)
        if isinstance(error, psycopg.ProgrammingError) and state:
            return None
        if not state:
            # Such errors come from libpq, and say why a connection failed.
            log.warning("PostgreSQL: %s", " ".join(str(error).split()))
        cause = type(error).__name__ if state else "no connection"
        problem = f"PostgreSQL is unavailable ({cause}). Try again, or see the daemon's log."
        return Unavailable("DATABASE_UNAVAILABLE", problem)

    def initialise(self) -> None:
        """The database's owner has done so."""

    def reclaim(self, scrub: bool = False) -> None:
        """Autovacuum does so."""

    def faults(self) -> list[str]:
        with self.reading() as connection:
            encoding = connection.scalar(select(func.current_setting("server_encoding")))
            commit = connection.scalar(select(func.current_setting("synchronous_commit")))
        checks = {
            f"Its encoding is {encoding}. Use a UTF8 database.": encoding != "UTF8",
            "synchronous_commit is off, so a crash loses acknowledged writes.": commit == "off",
        }
        return [fault for fault, found in checks.items() if found]

    def continue_keys(self, connection: Connection, table: Table) -> None:
        if (key := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(table.name, key.name)
            highest = func.greatest(func.max(key), func.nextval(sequence))
            connection.execute(select(func.setval(sequence, highest)))

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._engine.connect() as connection:
            try:
                connection.exec_driver_sql(begin)
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                # The server has restarted since the pool's last use. Nothing has been done yet.
                connection.rollback()
                connection.exec_driver_sql(begin)
            yield connection
            connection.commit()
