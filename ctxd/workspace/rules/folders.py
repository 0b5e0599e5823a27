"""Finds and reads the rules in a configured folder, or single file."""

import glob
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from ctxd.errors import CtxdError, InvalidArgument
from ctxd.settings.workspace import WorkspaceSettings
from ctxd.workspace.boundary import Workspace, checked_path
from ctxd.workspace.rules.formats import is_rule
from ctxd.workspace.rules.model import MAX_RULE_BYTES, MAX_RULES, Kind, Problem, Rule, Scope
from ctxd.workspace.text import decoded

# What editors and systems leave behind.
_LITTER = "*~ #*# *.bak *.cache *.log *.orig *.swp *.tmp thumbs.db desktop.ini".split()  # noqa: SIM905
NESTED = "**/"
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
    # The entry of the settings that found it, and the subfolder that a nested one is for.
    entry: str
    base: str = ""

    def place(self, path: str) -> Path:
        return Path(self.boundary.root, self._name_of(path))

    def beside(self, path: str, imported: str) -> "Folder":
        """The file that a rule imports, inside the same boundary. Raises `CtxdError`."""
        own = posixpath.dirname(self.boundary.name(self._name_of(path)))
        place = os.path.expanduser(imported) if imported.startswith("~/") else imported  # noqa: PTH111
        spelled = posixpath.join(own, place)
        if path.endswith(".mdc") and not os.path.lexists(Path(self.boundary.root, spelled)):
            spelled = place  # Cursor names files from the root.
        name = self.boundary.name(spelled)
        if os.path.isfile(Path(self.boundary.root, name)) and self.boundary.is_secret(  # noqa: PTH113
            spelled, self.secret_files
        ):
            raise InvalidArgument("SECRET_FILE", _SECRET)
        shown = posixpath.join(posixpath.dirname(path), imported)
        path = name if self.scope is Scope.WORKSPACE else posixpath.normpath(shown)
        return replace(self, path=path, name=name)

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
        raise InvalidArgument("NOT_TEXT", "It is not UTF-8 text, or has a NUL. Save it as UTF-8.")

    def is_at(self, path: str, absolute: str) -> bool:
        """Whether an absolute path, as a shell or an editor gives it, leads to the rule."""
        return os.path.realpath(self.place(path)) == os.path.realpath(absolute)

    def walk(self, seen: set[Path]) -> Iterator[Rule | Problem]:
        """In the order of their paths. What two names lead to is found once, and joins `seen`."""
        waiting, looked_at = [self.path], 0
        while waiting:
            path, looked_at = waiting.pop(), looked_at + 1
            try:
                real = self.boundary.locate(self._name_of(checked_path(path)))
                mode = real.stat().st_mode
                is_other_file = stat.S_ISREG(mode) and self.kind is Kind.RULE and not is_rule(path)
                if real in seen or is_other_file:
                    continue
                seen.add(real)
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


def entries_of(
    workspace: Workspace, section: WorkspaceSettings
) -> Iterator[tuple[Scope, Kind, str]]:
    settings = section.rules
    for scope, kind, paths in (
        (Scope.GLOBAL, Kind.RULE, settings.global_rules),
        (Scope.GLOBAL, Kind.WORKFLOW, settings.global_workflows),
        (Scope.WORKSPACE, Kind.RULE, settings.rules),
        (Scope.WORKSPACE, Kind.WORKFLOW, settings.workflows),
    ):
        if scope is Scope.GLOBAL or workspace.on_disk:
            yield from ((scope, kind, posixpath.normpath(p.replace("\\", "/"))) for p in paths)


def folders_of(
    workspace: Workspace, section: WorkspaceSettings, subfolders: Sequence[str]
) -> Iterator[Folder]:
    """Those of the root come before nested ones, which so have the last word."""
    secret, entries = section.secret_files, list(entries_of(workspace, section))
    for scope, kind, entry in entries:
        if scope is Scope.GLOBAL:
            for path in _matches("", entry):
                real = Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111
                root, name = (real, ".") if os.path.isdir(real) else (real.parent, real.name)  # noqa: PTH112
                boundary = Workspace(root.as_posix(), on_disk=True)
                yield Folder(scope, kind, path, boundary, name, secret, entry)
    for base in ("", *subfolders):
        for scope, kind, entry in entries:
            if scope is Scope.WORKSPACE and (not base or entry.startswith(NESTED)):
                root_path = posixpath.join(workspace.root, base)
                for path in _matches(root_path, entry.removeprefix(NESTED)):
                    name = posixpath.join(base, _in_any_case(root_path, path))
                    if not base or os.path.lexists(f"{workspace.root}/{name}"):
                        yield Folder(scope, kind, name, workspace, name, secret, entry, base)


def _matches(root: str, pattern: str) -> list[str]:
    """A path with no wildcard is itself. So is one that leads out, which is refused later."""
    leads_out = root and (posixpath.isabs(pattern) or pattern.startswith("../"))
    if leads_out or not re.search(r"[*?\[{]", pattern) or os.path.lexists(f"{root}/{pattern}"):
        return [pattern]
    from bracex import ExpansionLimitException, expand

    home = "~" if not root and pattern.startswith("~/") else ""
    root = os.path.expanduser(home) or root or "/"  # noqa: PTH111
    found: list[str] = []
    with suppress(ExpansionLimitException):
        for each in expand(pattern.removeprefix("~/" if home else "")):
            found += islice(glob.iglob(each, root_dir=root, recursive=True), MAX_RULES)  # noqa: PTH207
    kept = {path.replace(os.sep, "/").rstrip("/") for path in found}
    return sorted(posixpath.join(home, p) for p in kept if not _is_litter(posixpath.basename(p)))


def problem_of(path: str, error: OSError | CtxdError) -> Problem:
    cause = f"It cannot be read: {error.strerror}." if isinstance(error, OSError) else error.message
    return Problem(path if path.isprintable() else ascii(path), cause)


def _entries(folder: Path, room: int) -> list[str]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, room + 1)]
    if len(names) > room:
        problem = f"A rules folder may hold {MAX_RULES:,} entries in all. Move some out."
        raise InvalidArgument("TOO_MANY_RULES", problem)
    kept = (name for name in names if not (name.startswith(".") or _is_litter(name)))
    return sorted(kept, key=lambda name: (name.lower(), name), reverse=True)


def _is_litter(name: str) -> bool:
    return any(fnmatch(name.lower(), pattern) for pattern in _LITTER)


def _in_any_case(root: str, path: str) -> str:
    """People on disks that ignore case commit `agents.md` and `Agents.md` too."""
    spellings = dict.fromkeys((path, path.lower(), path.capitalize(), path.upper()))
    return next((name for name in spellings if os.path.lexists(f"{root}/{name}")), path)
