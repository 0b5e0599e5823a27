"""The folder that holds all of a daemon's state, and the way clients find the daemon in it."""

import hashlib
import json
import os
import socket
import stat
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ctxd.errors import FailedPrecondition

if TYPE_CHECKING:
    from filelock import BaseFileLock

# macOS allows 104 bytes in a socket's path, and Linux 108.
_MAX_SOCKET_PATH = 100


class Endpoint(NamedTuple):
    # A gRPC target: "unix:/path" or "host:port".
    address: str
    # The bearer token to send, if the address needs one.
    token: str = ""
    version: str = ""
    pid: int = 0

    def accepts_connections(self) -> bool:
        """A plain connect: a failed gRPC dial would cost a second of backoff."""
        host, _, port = self.address.rpartition(":")
        is_unix = self.address.startswith("unix:")
        with socket.socket(socket.AF_UNIX if is_unix else socket.AF_INET) as probe:
            target = self.address.removeprefix("unix:") if is_unix else (host, int(port))
            return probe.connect_ex(target) == 0


class Home:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("CTXD_HOME") or _default()).expanduser().absolute()
        self.settings = self.path / "settings.toml"
        self.database = self.path / "ctxd.db"
        self.tokens = Path(os.environ.get("CTXD_TOKENS_FILE") or self.path / "tokens").absolute()
        self.log = self.path / "daemon.log"
        self.proxy = self.path / "proxy.json"
        self.run = self.path / "run"
        self.daemon_lock = self.run / "daemon.lock"
        self.start_lock = self.run / "start.lock"
        self._claim_lock = self.run / "claim.lock"
        self._endpoint = self.run / "endpoint.json"

    def create(self) -> None:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            _private_folder(self.run)
        except OSError as error:
            problem = f"Cannot use {self.path}: {error.strerror}. Set CTXD_HOME to another folder."
            raise FailedPrecondition("HOME_UNUSABLE", problem) from None

    def socket_path(self) -> Path:
        path = self.run / "ctxd.sock"
        if _suits_a_socket(path):
            return path
        name = Path(f"ctxd-{os.getuid()}", hashlib.sha256(os.fsencode(path)).hexdigest()[:16])
        paths = (folder / name.with_suffix(".sock") for folder in (tempfile.gettempdir(), "/tmp"))
        path = next(filter(_suits_a_socket, paths))
        _private_folder(path.parent)
        return path

    def running(self) -> Endpoint | None:
        """The endpoint of this home's daemon, if one is running."""
        endpoint = self.published()
        return endpoint if endpoint and endpoint.accepts_connections() else None

    def published(self) -> Endpoint | None:
        """A dead daemon's port is left out: a stranger may have it, and must be sent nothing."""
        endpoint = self._read_endpoint()
        if not (endpoint and endpoint.token):
            return endpoint
        if lock := self.claim():
            lock.release()
        # The first read may have come before a claim that withdrew it.
        return self._read_endpoint()

    def claim(self) -> "BaseFileLock | None":
        """Take the lock that a living daemon holds, and withdraw what a dead one left."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.daemon_lock, timeout=0, mode=0o600)
        # One at a time, so that whoever fails here finds no dead daemon's endpoint afterwards.
        with FileLock(self._claim_lock, mode=0o600, poll_interval=0.001):
            try:
                lock.acquire()
            except Timeout:
                return None
            self.withdraw()
        return lock

    def publish(self, endpoint: Endpoint) -> None:
        write_atomically(self._endpoint, json.dumps(endpoint._asdict()).encode())

    def withdraw(self) -> None:
        self._endpoint.unlink(missing_ok=True)

    def _read_endpoint(self) -> Endpoint | None:
        try:
            published = json.loads(self._endpoint.read_bytes())
        except (OSError, ValueError):
            return None
        return Endpoint(*(published[name] for name in Endpoint._fields))


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file, private to its owner, so that a crash leaves the old or the new one."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as new:
        try:
            new.write(content)
            new.flush()
            os.fsync(new.fileno())
        except OSError:
            Path(new.name).unlink()
            raise
    Path(new.name).replace(path)


def _suits_a_socket(path: Path) -> bool:
    # gRPC reads an address as a URI.
    is_plain = str(path).isascii() and str(path).isprintable() and not {*"%?#,"} & {*str(path)}
    return is_plain and len(str(path)) <= _MAX_SOCKET_PATH


def _default() -> str:
    from platformdirs import user_data_dir

    return user_data_dir("ctxd", appauthor=False)


def _private_folder(folder: Path) -> None:
    folder.mkdir(0o700, exist_ok=True)
    if sys.platform == "win32":
        return
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        problem = f"{folder} is not a folder of yours. Remove it, or set CTXD_HOME to another."
        raise FailedPrecondition("HOME_UNUSABLE", problem)
    if status.st_mode & 0o077:
        folder.chmod(0o700)
