"""Tells one state of ctxd's code from another. The version number does not change often enough."""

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
