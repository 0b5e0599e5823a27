"""The texts that each tenant has erased, by their hashes. They are masked wherever they arrive."""

import threading
from collections.abc import Iterable

from msgspec import msgpack

from ctxd.messages.masking import Needle, longest_first
from ctxd.store import erased_texts as stored
from ctxd.store.database import Database


class ErasedTexts:
    """Every turn asks, so they stay in memory unless other daemons may change them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._known: dict[str, tuple[Needle, ...]] = {}

    def of(self, tenant: str) -> tuple[Needle, ...]:
        if self._database.is_shared:
            return self._read(tenant)
        with self._lock:
            if tenant not in self._known:
                self._known[tenant] = self._read(tenant)
            return self._known[tenant]

    def add(self, tenant: str, needles: Iterable[Needle]) -> None:
        with self._database.writing() as connection:
            stored.add(connection, tenant, map(msgpack.encode, needles))
        self.forget(tenant)

    def remove(self, tenant: str, needles: Iterable[Needle]) -> None:
        with self._database.writing() as connection:
            stored.remove(connection, tenant, map(msgpack.encode, needles))
        self.forget(tenant)

    def forget(self, tenant: str) -> None:
        """For after the tenant's rows have changed."""
        with self._lock:
            self._known.pop(tenant, None)

    def _read(self, tenant: str) -> tuple[Needle, ...]:
        with self._database.reading() as connection:
            rows = stored.every(connection, tenant)
        return longest_first(msgpack.decode(each, type=Needle) for each in rows)
