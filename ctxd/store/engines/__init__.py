"""All that differs between SQLite and PostgreSQL."""

from contextlib import AbstractContextManager
from typing import Protocol

from sqlalchemy import Connection, Table

from ctxd.errors import CtxdError, DataLoss


class Backend(Protocol):
    name: str
    # The root of the driver's exceptions.
    error: type[Exception]

    def reading(self) -> AbstractContextManager[Connection]: ...

    def writing(self, concurrent: bool) -> AbstractContextManager[Connection]: ...

    def check_in_place(self) -> None:
        """Raises if its file has been moved or deleted. It takes no connection."""

    def translate(self, error: BaseException) -> CtxdError | None:
        """None for a mistake in ctxd's own SQL."""

    def initialise(self) -> None:
        """Apply the settings that must come before the first table."""

    def reclaim(self, scrub: bool = False) -> None:
        """Give deleted rows' space back. `scrub` is for an erasure, and may rewrite all rows."""

    def faults(self) -> list[str]: ...

    def continue_keys(self, connection: Connection, table: Table) -> None:
        """Number new rows after those that were inserted with their own keys."""

    def close(self) -> None: ...


def corrupt() -> CtxdError:
    problem = (
        "The database is damaged, and was left as it is. Run `ctxd stop`, move its files away, and"
        " restore a backup."
    )
    return DataLoss("DATABASE_CORRUPT", problem)
