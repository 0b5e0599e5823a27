"""Keeps erased messages erased when the host sends them again."""

from contextlib import suppress

from msgspec.structs import replace

from ctxd.errors import InvalidArgument
from ctxd.messages.dialects import Dialect
from ctxd.messages.entries import read_entry
from ctxd.messages.model import Entry


class Tombstones:
    def __init__(self, dialect: Dialect, redactions: dict[bytes, bytes]) -> None:
        self.dialect, self.redactions = dialect, redactions
        self.raws = set(redactions.values())
        self._erased: dict[bytes, bytes] = {}
        for identity, tombstone in redactions.items():
            # It may be from a branch in another dialect.
            with suppress(InvalidArgument):
                self._erased.setdefault(read_entry(dialect, tombstone).identity, identity)

    def identity_of(self, entry: Entry) -> bytes:
        """A tombstone that the host sends back, however it spells it, is the erased message."""
        return self._erased.get(entry.identity, entry.identity)

    def unless_erased(self, entry: Entry) -> Entry:
        """The entry as it is once stored."""
        identity = self.identity_of(entry)
        if tombstone := self.redactions.get(identity):
            return replace(read_entry(self.dialect, tombstone), identity=identity, redacted=True)
        return entry
