"""A backup is an SQLite file, whichever database it came from, and restores into either."""

import os
import shutil
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, func, literal, select

from ctxd.errors import AlreadyExists, CtxdError, FailedPrecondition, InvalidArgument
from ctxd.locked_files import check_not_locked
from ctxd.store.database import Database, insert_rows
from ctxd.store.engines.sqlite import Sqlite
from ctxd.store.migrate import revision_of
from ctxd.store.schema import whole_schema

# Few, since one row may hold a whole message.
_BATCH = 32


def back_up(database: Database, path: Path) -> int:
    """Write one snapshot, while writers go on. The file appears whole or not at all."""
    if path.exists():
        raise AlreadyExists("FILE_EXISTS", f"{path} exists. Choose another name.")
    try:
        with TemporaryDirectory(dir=path.parent, prefix=f".{path.name}.") as folder:
            draft = Path(folder, "backup.db")
            write = _from_sqlite if isinstance(database.backend, Sqlite) else _from_rows
            rows = write(database, draft)
            draft.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        problem = f"Cannot write {path}: {error.strerror}. Choose another folder."
        raise FailedPrecondition("FILE_UNUSABLE", problem) from None
    return rows


def restore(database: Database, path: Path, scratch: Path) -> int:
    """Fill an empty database, in one transaction. An older backup is upgraded in `scratch`."""
    with TemporaryDirectory(dir=scratch) as folder:
        try:
            check_not_locked(path.stat())
            draft = Path(shutil.copyfile(path, Path(folder, "backup.db")))
            # A database that was not closed has its last transactions in its log, which SQLite
            # keeps beside the file itself and not beside a link to it.
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path.resolve()}-wal", f"{draft}-wal")
        except OSError as error:
            problem = f"Cannot copy {path}: {error.strerror or 'it is not a file'}."
            raise FailedPrecondition("FILE_UNUSABLE", problem) from None
        _check(draft, path)
        with closing(Database(draft)) as backup, database.writing() as target:
            tables = whole_schema().sorted_tables
            if any(target.scalar(select(literal(1)).select_from(t).limit(1)) for t in tables):
                problem = "The database is not empty. Restore into a new one; nothing was changed."
                raise FailedPrecondition("DATABASE_NOT_EMPTY", problem)
            rows = _copy(backup, target)
            for table in tables:
                database.backend.continue_keys(target, table)
    return rows


def _sync_folder(path: Path) -> None:
    """So that a new name outlasts a power cut. Windows and some file systems cannot do it."""
    with suppress(OSError):
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _from_sqlite(database: Database, draft: Path) -> int:
    with database.reading() as source:
        # It takes a snapshot of its own, and copies rows, so nothing deleted comes along.
        source.exec_driver_sql("ROLLBACK")
        source.exec_driver_sql("VACUUM INTO ?", (str(draft),))
    # Older versions of SQLite leave this to the caller.
    with draft.open("r+b") as file:
        os.fsync(file)
    with closing(Database(draft)) as copy:
        # The copy has lost WAL mode, which it needs if it is put in the database's place.
        copy.backend.initialise()
        with copy.reading() as connection:
            counts = (select(func.count()).select_from(t) for t in whole_schema().sorted_tables)
            return sum(connection.execute(count).scalar_one() for count in counts)


def _from_rows(database: Database, draft: Path) -> int:
    with closing(Database(draft)) as copy:
        with copy.writing() as target:
            rows = _copy(database, target)
        # Closing would move the log into the file too, but say nothing if the disk filled.
        copy.reclaim()
    return rows


def _check(draft: Path, path: Path) -> None:
    try:
        with closing(Database(draft, upgrade=False)) as backup, backup.reading() as connection:
            if revision_of(connection) and not backup.faults():
                return
    except CtxdError as error:
        if error.reason != "DATABASE_CORRUPT":
            raise
    raise InvalidArgument("INVALID_BACKUP", f"{path} is damaged, or is not from `ctxd backup`.")


def _copy(database: Database, target: Connection) -> int:
    count = 0
    with database.reading() as source:
        for table in whole_schema().sorted_tables:
            with source.execute(select(table).execution_options(yield_per=_BATCH)) as rows:
                for batch in rows.partitions():
                    insert_rows(target, table, list(map(tuple, batch)))
                    count += len(batch)
    return count
