"""The files on which SQLite holds locks for this process. Nothing else here may open them.

Closing any descriptor of a file drops all of the process's POSIX locks on it. The next program to
close the database would take itself for its last user, and delete the log that ctxd writes to.
"""

import errno
import os
from contextlib import suppress

# The real path of each open SQLite database, by what holds it open.
open_databases: dict[object, str] = {}


def check_not_locked(status: os.stat_result) -> None:
    """Call it before opening a file that a caller named. It raises `OSError`, as opening may."""
    for database in list(open_databases.values()):
        for locked in (database, f"{database}-shm"):
            with suppress(FileNotFoundError):
                if os.path.samestat(status, os.stat(locked)):  # noqa: PTH116
                    raise OSError(errno.EBUSY, "it is the database that ctxd has open")
