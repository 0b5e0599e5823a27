"""The tokens of network callers: a file with one line for each, "SHA256 TENANT [# note]".

A token is 256 random bits, so a plain hash keeps it from anyone who reads the file.
"""

import hashlib
import hmac
import json
import logging
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from ctxd.caller import Caller
from ctxd.errors import InvalidArgument, Unauthenticated
from ctxd.home import write_atomically

log = logging.getLogger(__name__)

# Takes the value of the authorization header. Raises `Unauthenticated`.
Authenticate = Callable[[str], Caller]

_TENANT = r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}"
_LINE = re.compile(rf"([0-9A-Fa-f]{{64}})\s+({_TENANT})\s*(?:#\s*(.*))?")
_ID_LENGTH = 12


class Grant(NamedTuple):
    digest: str
    tenant: str
    note: str

    @property
    def id(self) -> str:
        return self.digest[:_ID_LENGTH]


class TokenFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._version: object = None
        self._callers: dict[str, Caller] = {}

    def authenticate(self, header: str) -> Caller:
        if caller := self._current().get(_digest(_bearer(header))):
            return caller
        problem = (
            'Send a valid token as "authorization: Bearer TOKEN". See `ctxd access-tokens add`.'
        )
        raise Unauthenticated("BAD_TOKEN", problem)

    def has(self, id: str) -> bool:
        return any(caller.access_token == id for caller in self._current().values())

    def _current(self) -> dict[str, Caller]:
        """A change to the file applies to the next call. With no file, nobody gets in."""
        try:
            status = self.path.stat()
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if version != self._version:
                self._reload()
                self._version = version
        except OSError as error:
            log.warning("Cannot read %s: %s", self.path, error.strerror)
            self._version, self._callers = None, {}
        return self._callers

    def grants(self) -> list[Grant]:
        return [grant for line in self._lines() if (grant := _grant(line))]

    def bad_lines(self) -> list[int]:
        """Their numbers only: such a line may be a token that was pasted in as it is."""
        lines = enumerate(self._lines(), 1)
        return [number for number, line in lines if line[:1] not in "#" and not _grant(line)]

    def add(self, tenant: str, note: str = "") -> str:
        """Returns the token, which is stored nowhere."""
        if not re.fullmatch(_TENANT, tenant):
            problem = "A tenant's name is a letter or a digit, then up to 63 of those, - and _."
            raise InvalidArgument("INVALID_TENANT", problem)
        token = f"ctxd_{secrets.token_urlsafe(32)}"
        line = f"{_digest(token)} {tenant} # {' '.join(note.split())}".removesuffix(" # ")
        with self._lock():
            self._save([*self._lines(), line])
        return token

    def revoke(self, chosen: Callable[[Grant], bool]) -> int:
        if not any(map(chosen, self.grants())):
            return 0
        with self._lock():
            lines = self._lines()
            kept = [line for line in lines if not ((grant := _grant(line)) and chosen(grant))]
            self._save(kept)
        return len(lines) - len(kept)

    def _reload(self) -> None:
        self._callers = {
            grant.digest: Caller(grant.tenant, local=False, access_token=grant.id)
            for grant in self.grants()
        }
        if bad := self.bad_lines():
            log.warning("Lines %s of %s are not SHA256 TENANT, and were skipped", bad, self.path)

    def _lines(self) -> list[str]:
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            return []
        text = content.decode(json.detect_encoding(content), errors="replace")
        return [line.strip() for line in text.splitlines()]

    def _lock(self) -> FileLock:
        return FileLock(f"{self.path}.lock", mode=0o600)

    def _save(self, lines: list[str]) -> None:
        content = "".join(f"{line}\n" for line in lines).encode(errors="replace")
        write_atomically(self.path.resolve(), content)


def owner(token: str) -> Authenticate:
    """For the private endpoint. A socket needs no token: only its owner can open it."""
    local, expected = Caller(), _digest(token)

    def authenticate(header: str) -> Caller:
        if token and not hmac.compare_digest(_digest(_bearer(header)), expected):
            raise Unauthenticated("BAD_TOKEN", "Send the token that `ctxd ensure` prints.")
        return local

    return authenticate


def _grant(line: str) -> Grant | None:
    match = _LINE.fullmatch(line)
    # The hash of nothing, from an unset variable, would let in callers that send no token.
    if not match or match[1].lower() == _digest(""):
        return None
    return Grant(match[1].lower(), match[2], match[3] or "")


def _bearer(header: str) -> str:
    scheme, _, token = header.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
