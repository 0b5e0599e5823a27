"""Tells one state of ctxd's code from another. The version number does not change often enough."""

import time
from functools import cache
from pathlib import Path

from blake3 import blake3

_ROOT = Path(__file__).parent
# The packages that decide how a message is read, repaired and counted.
_READERS = ("messages", "models", "tokens", "fitting")


@cache
def reader_fingerprint() -> bytes:
    """Stored results of reading messages are good for as long as this stays the same."""
    sources = sorted(path for name in _READERS for path in (_ROOT / name).rglob("*.py"))
    return blake3(b"".join(map(Path.read_bytes, sources))).digest(16)


def is_replaced(since: float) -> bool:
    """Whether any of the code has been written or removed since a time."""
    now = time.time()
    try:
        # An installer may give a file an old time of modification, but not of change.
        changes = [path.stat().st_ctime for path in _ROOT.rglob("*.py")]
    except FileNotFoundError:
        return True
    return not changes or any(since < change <= now for change in changes)
