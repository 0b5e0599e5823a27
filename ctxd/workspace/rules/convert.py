"""Turns a single rules file into a folder that holds it. At every moment its text is on disk."""

import itertools
import os
import shutil
from pathlib import Path

from send2trash import send2trash

from ctxd.errors import FailedPrecondition


def convert_to_folder(file: Path, new_name: str) -> Path | None:
    """Returns the backup, if the trash would not take it."""
    try:
        backup = _move_aside(file)
    except OSError as error:
        raise _failed(error, "Nothing changed") from None
    made_folder = False
    try:
        file.mkdir()
        made_folder = True
        # The daemon's umask would make the folder private.
        shutil.copymode(file.parent, file)
        shutil.copy2(backup, file / new_name)
        with (file / new_name).open("rb") as copy:
            os.fsync(copy.fileno())
    except OSError as error:
        try:
            if made_folder:
                (file / new_name).unlink(missing_ok=True)
                file.rmdir()
            backup.rename(file)
        except OSError:
            raise _failed(error, f"Its text is in {backup.name}") from None
        raise _failed(error, "It was restored") from None
    try:
        send2trash(backup)
    except OSError:
        return backup
    return None


def _move_aside(file: Path) -> Path:
    for number in itertools.count():
        backup = file.with_name(f"{file.name}{f'.{number}' if number else ''}.bak")
        try:
            # Claims the name, so that an earlier backup is never replaced.
            backup.touch(exist_ok=False)
        except FileExistsError:
            continue
        break
    try:
        return file.replace(backup)
    except OSError:
        backup.unlink()
        raise


def _failed(error: OSError, outcome: str) -> FailedPrecondition:
    problem = f"The file could not be converted: {error.strerror}. {outcome}."
    return FailedPrecondition("CONVERSION_FAILED", problem)
