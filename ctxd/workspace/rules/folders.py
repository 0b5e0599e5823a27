"""Finds and reads the rules in a configured folder, or single file."""

import os
import posixpath
import stat
from collections.abc import Iterator
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from msgspec import Struct

from ctxd.errors import CtxdError, InvalidArgument
from ctxd.settings.workspace import WorkspaceSettings
from ctxd.workspace.boundary import Workspace, checked_path
from ctxd.workspace.rules.model import MAX_RULE_BYTES, MAX_RULES, Kind, Problem, Rule, Scope
from ctxd.workspace.text import decoded

# What editors and systems leave behind.
_LITTER = (".*", "*~", "#*#", "*.bak", "*.orig", "*.swp", "*.tmp", "thumbs.db", "desktop.ini")
_SECRET = "It is, or links to, a file that usually holds secrets. See workspace.secret_files."


class Folder(Struct, frozen=True):
    scope: Scope
    kind: Kind
    # As the settings spell it. The paths of its rules start with this.
    path: str
    # What it may not lead out of, and its name in there.
    boundary: Workspace
    name: str
    secret_files: tuple[str, ...]

    def read(self, path: str) -> str:
        """Raises `OSError` or `CtxdError`."""
        with self.boundary.open(self._name_of(path)) as file:
            data = file.read(MAX_RULE_BYTES + 1)
        if len(data) > MAX_RULE_BYTES:
            problem = f"It is larger than {MAX_RULE_BYTES >> 10} KiB. Shorten or split it."
            raise InvalidArgument("RULE_TOO_LARGE", problem)
        try:
            if "\0" not in (text := decoded(data)):
                return text
        except UnicodeDecodeError:
            pass
        raise InvalidArgument("NOT_TEXT", "It is not UTF-8 text. Save it as UTF-8.")

    def is_at(self, path: str, absolute: str) -> bool:
        """Whether an absolute path, as a shell or an editor gives it, leads to the rule."""
        place = posixpath.join(self.boundary.root, self._name_of(path))
        return os.path.realpath(place) == os.path.realpath(absolute)

    def walk(self, seen: set[Path]) -> Iterator[Rule | Problem]:
        """In the order of their paths. What two names lead to is found once, and joins `seen`."""
        waiting, looked_at = [self.path], 0
        while waiting:
            path, looked_at = waiting.pop(), looked_at + 1
            try:
                real = self.boundary.locate(self._name_of(checked_path(path)))
                if real in seen:
                    continue
                seen.add(real)
                mode = real.stat().st_mode
                if stat.S_ISREG(mode):
                    is_secret = self.boundary.is_secret(self._name_of(path), self.secret_files)
                    yield Problem(path, _SECRET) if is_secret else Rule(self.scope, self.kind, path)
                elif stat.S_ISDIR(mode):
                    room = MAX_RULES - looked_at - len(waiting)
                    waiting += [f"{path}/{name}" for name in _entries(real, room)]
                else:
                    yield Problem(path, "It is a pipe or a device, not a file.")
            except (FileNotFoundError, NotADirectoryError):
                if os.path.islink(f"{self.boundary.root}/{self._name_of(path)}"):  # noqa: PTH114
                    yield Problem(path, "It is a link that leads nowhere.")
            except (OSError, CtxdError) as error:
                yield problem_of(path, error)

    def _name_of(self, path: str) -> str:
        return self.name + path.removeprefix(self.path)


def folders_of(workspace: Workspace, section: WorkspaceSettings) -> Iterator[Folder]:
    settings, secret = section.rules, section.secret_files
    for kind, paths in (
        (Kind.RULE, settings.global_rules),
        (Kind.WORKFLOW, settings.global_workflows),
    ):
        for path in map(posixpath.normpath, paths):
            real = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
            root, name = (real, ".") if os.path.isdir(real) else (real.parent, real.name)  # noqa: PTH112
            boundary = Workspace(root.as_posix(), on_disk=True)
            yield Folder(Scope.GLOBAL, kind, path, boundary, name, secret)
    if workspace.on_disk:
        for kind, paths in ((Kind.RULE, settings.rules), (Kind.WORKFLOW, settings.workflows)):
            for path in map(posixpath.normpath, paths):
                name = _in_any_case(workspace, path)
                yield Folder(Scope.WORKSPACE, kind, name, workspace, name, secret)


def problem_of(path: str, error: OSError | CtxdError) -> Problem:
    cause = f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else error.message
    return Problem(path if path.isprintable() else ascii(path), cause)


def _entries(folder: Path, room: int) -> list[str]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, room + 1)]
    if len(names) > room:
        problem = f"A rules folder may hold {MAX_RULES:,} entries in all. Move some out."
        raise InvalidArgument("TOO_MANY_RULES", problem)
    kept = (name for name in names if not any(fnmatch(name.lower(), p) for p in _LITTER))
    return sorted(kept, key=lambda name: (name.lower(), name), reverse=True)


def _in_any_case(workspace: Workspace, path: str) -> str:
    """People on disks that ignore case commit `agents.md` and `Agents.md` too."""
    spellings = (path, path.lower(), path.capitalize(), path.upper())
    return next((name for name in spellings if os.path.lexists(f"{workspace.root}/{name}")), path)
