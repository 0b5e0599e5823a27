"""Brings a database to the current schema, and refuses one from a newer ctxd."""

from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, column, inspect, select, table

from ctxd.errors import FailedPrecondition

if TYPE_CHECKING:
    from ctxd.store.database import Database

MIGRATIONS = Path(__file__).with_name("migrations")
# A migration's file is named for its revision, so the usual start needs no Alembic.
REVISIONS = sorted(path.name[:4] for path in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def migrate(database: "Database") -> None:
    with database.reading() as connection:
        revision = _revision(connection)
    if revision == REVISIONS[-1]:
        return
    if revision and revision not in REVISIONS:
        problem = f"The database has schema {revision}, from a newer ctxd. Upgrade ctxd to open it."
        raise FailedPrecondition("DATABASE_TOO_NEW", problem)

    from alembic import command
    from alembic.config import Config

    database.initialise()
    with database.writing() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    versions = table("alembic_version", column("version_num"))
    revision: str | None = connection.scalar(select(versions.c.version_num))
    return revision
