"""A file's content and its version. Line endings and a byte-order mark are not part of either."""

import codecs
import errno
import os
import stat
import sys
import time
from contextlib import suppress
from itertools import islice

from blake3 import blake3
from msgspec import Struct

from ctxd.errors import CtxdError
from ctxd.workspace.boundary import Workspace

# A larger file is not read: its size and times stand for its content.
MAX_HASHED_BYTES = 32 * 2**20
# A larger file's text is not kept, so it gets no diff.
MAX_KEPT_BYTES = 256 * 2**10
_SIBLINGS = 2000

_Signature = tuple[int, int, int, int]


class Content(Struct, frozen=True):
    version: bytes
    data: bytes | None = None

    @classmethod
    def of(cls, data: bytes) -> "Content":
        data = data.removeprefix(codecs.BOM_UTF8)
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n")
        return cls(_hash(data), data if len(data) <= MAX_KEPT_BYTES else None)

    @classmethod
    def unknown(cls) -> "Content":
        """Equal to no other."""
        return cls(os.urandom(16))

    def part(self, first: int, last: int) -> bytes:
        """The version of some lines, from 1 and inclusive. Empty if the text is not at hand."""
        if self.data is None:
            return b""
        return _hash(b"\n".join(self.data.split(b"\n")[first - 1 : last or None]))


def _hash(data: bytes) -> bytes:
    return blake3(data).digest(16)


MISSING = Content(b"missing")
EMPTY = Content.of(b"")


class Disk:
    """Reads a file again only if the system says that something happened to it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._known: dict[str, tuple[_Signature, bytes]] = {}

    def version(self, name: str) -> bytes:
        try:
            signature = signature_of(os.lstat(f"{self.workspace.root}/{name}"))
        except (FileNotFoundError, NotADirectoryError):
            return MISSING.version
        except OSError:
            signature = None
        known = self._known.get(name)
        return known[1] if known and known[0] == signature else self.read(name).version

    def read(self, name: str) -> Content:
        """What is not a regular file inside the workspace is missing."""
        started = time.time_ns()
        try:
            with self.workspace.open(name) as file:
                status = os.fstat(file.fileno())
                if status.st_size > MAX_HASHED_BYTES:
                    return Content(_hash(repr(signature_of(status)).encode()))
                # One byte more shows whether it has grown meanwhile.
                data = file.read(status.st_size + 1)
        except (FileNotFoundError, NotADirectoryError, CtxdError):
            return MISSING
        except OSError as error:
            is_no_file = error.errno in (errno.ELOOP, errno.ENAMETOOLONG)
            return MISSING if is_no_file else Content(b"unreadable")
        content = Content.of(data)
        if len(data) == status.st_size and has_settled(status, started):
            self._known[name] = signature_of(status), content.version
        return content

    def check_is_file(self, name: str) -> None:
        """Refuse a folder, a pipe or a device. A file may be missing."""
        with suppress(OSError):
            self.workspace.open(name).close()

    def modified(self, name: str) -> float:
        """In seconds since the epoch."""
        try:
            return self.workspace.locate(name).stat().st_mtime
        except (OSError, CtxdError):
            return float("inf")

    def changed(self, name: str) -> float:
        """Like `modified`, but a file that was moved into place counts too."""
        try:
            status = self.workspace.locate(name).stat()
        except (OSError, CtxdError):
            return float("inf")
        return max(status.st_mtime, status.st_ctime)

    def siblings(self, name: str, inode: int) -> list[str]:
        """Files in the same folder that may be this one under a new name."""
        folder = name.rpartition("/")[0]
        try:
            with os.scandir(self.workspace.locate(folder or ".")) as entries:
                same = [e.path for e in islice(entries, _SIBLINGS) if e.inode() == inode]
            return [self.workspace.name(path) for path in same]
        except (OSError, CtxdError):
            return []

    def inode(self, name: str) -> int:
        try:
            status = os.lstat(f"{self.workspace.root}/{name}")
        except OSError:
            return 0
        return status.st_ino if stat.S_ISREG(status.st_mode) and status.st_ino < 2**64 else 0


def signature_of(status: os.stat_result) -> _Signature:
    # Unlike the modification time, the change time cannot be set back.
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino


def has_settled(status: os.stat_result, now: int) -> bool:
    """A second change within one tick of the file system's clock would leave the same signature."""
    tick = 0.05e9 if status.st_ctime_ns % 10**7 else 2.1e9
    # Windows has no change time.
    return sys.platform != "win32" and now - status.st_ctime_ns > tick
