"""The only way to the user's files: one name for each file, and nothing outside the root.

A workspace that is not `on_disk` is only a prefix of names, and nothing here touches the disk for
it. That is what a network caller gets.
"""

import fnmatch
import os
import posixpath
import re
import stat
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from ctxd.caller import Caller
from ctxd.errors import InvalidArgument, NotFound, PermissionDenied
from ctxd.locked_files import check_not_locked

MAX_PATH_BYTES = 1024

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
_DRIVE = re.compile(r"^/?([A-Za-z]):(?=/|$)")
_COPY_MARKS = re.compile(
    r"(?i)^#|(?:[~#]|\.~\d+~|\.(?:bak|backup|old|orig|save|sw[a-p]|tmp|\d+))+$"
    r"|(?: -)? copy(?: \d+)?\b| ?\(\d+\)"
)
_IS_SWAP_FILE = re.compile(r"\..+\.sw[a-p]")
# A pipe that takes a file's place must not block, and a link that does must not be followed.
_GUARDS = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)


class Workspace(Struct, frozen=True):
    # With forward slashes. Empty: the host named none, and paths are only names.
    root: str = ""
    on_disk: bool = False

    def name(self, path: str) -> str:
        """The one name of a file, from any spelling: relative, absolute, a URI, through a link."""
        path = _plain(path)
        if not _is_absolute(path) and self.root:
            path = posixpath.join(self.root, path)
        if not self.on_disk:
            return self._inside(unicodedata.normalize("NFC", posixpath.normpath(path)))
        name = self._inside(_real(path))
        return checked_path(self._as_on_disk(name))

    def open(self, name: str) -> BinaryIO:
        """A regular file inside the root. For anything else, `OSError` or `CtxdError`."""
        path = self.locate(name)
        if not stat.S_ISREG((status := path.stat()).st_mode):
            problem = f"{name} is a folder, pipe or device. Name a regular file."
            raise InvalidArgument("NOT_A_FILE", problem)
        check_not_locked(status)
        return open(path, "rb", opener=lambda path, flags: os.open(path, flags | _GUARDS))

    def locate(self, name: str) -> Path:
        """Where a name leads now: any part of it may have become a link."""
        if not self.on_disk:
            raise PermissionDenied("LOCAL_ONLY", "This workspace is not on the daemon's disk.")
        return Path(self.root, self._inside(_real(posixpath.join(self.root, name))))

    def holds(self, root: str) -> bool:
        """Whether another workspace is this one, or a folder inside it."""
        return f"{root}/".startswith(self.root.rstrip("/") + "/")

    def is_secret(self, path: str, patterns: tuple[str, ...]) -> bool:
        """Whether the path's own last part, or the file that it leads to, usually holds secrets."""
        names = [last_part(path)]
        with suppress(PermissionDenied, InvalidArgument):
            names.append(self.name(path))
        return any(holds_secrets(name, patterns) for name in names)

    def _inside(self, path: str) -> str:
        prefix = self.root.rstrip("/") + "/"
        if path == self.root:
            return "."
        if self.root and path.startswith(prefix):
            return path.removeprefix(prefix)
        if self.root or path.partition("/")[0] == "..":
            problem = "The path leads out of the workspace. Name a file inside it."
            raise PermissionDenied("OUTSIDE_WORKSPACE", problem)
        return path

    def _as_on_disk(self, name: str) -> str:
        """Disks differ in whether letter case and the form of an accent tell files apart."""
        if name.isascii() and not os.path.lexists(f"{self.root}/{name.swapcase()}"):
            return name
        found = Path(self.root)
        for part in name.split("/"):
            found /= _entry(found, part)
        return self._inside(_real(str(found)))


def workspace_of(caller: Caller, root: str) -> Workspace:
    """A local caller registers a root by naming it."""
    if not root:
        return Workspace()
    root = _plain(root)
    if not caller.local:
        return Workspace(unicodedata.normalize("NFC", posixpath.normpath(root)))
    if not _is_absolute(root):
        raise InvalidArgument("INVALID_PATH", "The workspace must be an absolute path.")
    if not os.path.isdir(root):  # noqa: PTH112 (Path.is_dir raises on some errors)
        problem = f"{root} is not a folder that the daemon sees. Leave it out, and send content."
        raise NotFound("WORKSPACE_NOT_FOUND", problem)
    return Workspace(checked_path(_real(root)), on_disk=True)


def checked_path(path: str) -> str:
    if not path or _UNPRINTABLE.search(path) or len(path.encode()) > MAX_PATH_BYTES:
        problem = f"A path must be 1 to {MAX_PATH_BYTES} bytes of UTF-8, with no control character."
        raise InvalidArgument("INVALID_PATH", problem)
    return path


def last_part(path: str) -> str:
    return posixpath.basename(_plain(path))


def holds_secrets(name: str, patterns: tuple[str, ...]) -> bool:
    """A copy of such a file holds them too, under the name that an editor or a person gives it."""
    folder, file = posixpath.split(f"/{name}")
    original = _COPY_MARKS.sub("", file)
    names = {file, original}
    # Vim hides its swap file, whether or not the original is hidden.
    names |= {original[1:]} if _IS_SWAP_FILE.fullmatch(file) else set()
    return bool(patterns) and any(_any_of(patterns).match(f"{folder}/{each}") for each in names)


@lru_cache(16)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(f"*/{p}") for p in patterns), re.IGNORECASE)


def _plain(path: str) -> str:
    if path[:7].lower() == "file://":
        # Only the host's part can be malformed, and the path does not depend on it.
        path = unquote(urlsplit("file:///" + path[7:].partition("/")[2]).path)
    path = checked_path(path).replace("\\", "/")
    return _DRIVE.sub(lambda drive: f"{drive[1].upper()}:", path)


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or bool(_DRIVE.match(path))


def _real(path: str) -> str:
    return os.path.realpath(path).replace(os.sep, "/")


def _entry(folder: Path, name: str) -> str:
    try:
        entries = os.listdir(folder)  # noqa: PTH208
    except OSError:
        entries = []
    if name in entries:
        return name
    ignores_case = os.path.lexists(folder / name)

    def folded(entry: str) -> str:
        return unicodedata.normalize("NFC", entry.casefold() if ignores_case else entry)

    wanted = folded(name)
    return next((entry for entry in entries if folded(entry) == wanted), name)
