"""The folder that holds all of a daemon's state, and the way clients find the daemon in it."""

import hashlib
import json
import os
import socket
import stat
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from ctxd.errors import FailedPrecondition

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
        try:
            published = json.loads(self._endpoint.read_bytes())
        except (OSError, ValueError):
            return None
        endpoint = Endpoint(*(published[name] for name in Endpoint._fields))
        # After a crash, a stranger may have taken the port, and must not be sent anything.
        if endpoint.token and not self.is_locked():
            return None
        return endpoint if endpoint.accepts_connections() else None

    def publish(self, endpoint: Endpoint) -> None:
        write_atomically(self._endpoint, json.dumps(endpoint._asdict()).encode())

    def withdraw(self) -> None:
        self._endpoint.unlink(missing_ok=True)

    def is_locked(self) -> bool:
        """Whether a daemon of this home is alive."""
        from filelock import FileLock, Timeout

        try:
            with FileLock(self.daemon_lock, timeout=0, mode=0o600):
                return False
        except Timeout:
            return True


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
