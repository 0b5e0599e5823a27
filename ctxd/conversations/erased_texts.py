"""The texts that a tenant has erased, by their hashes. They are masked wherever they arrive."""

from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import msgpack

from ctxd.messages.masking import Needle, longest_first
from ctxd.store import erased_texts

if TYPE_CHECKING:
    from sqlalchemy import Connection


def tenant_needles(connection: "Connection", tenant: str) -> tuple[Needle, ...]:
    return _decoded(frozenset(erased_texts.every(connection, tenant)))


@lru_cache(64)
def _decoded(rows: frozenset[bytes]) -> tuple[Needle, ...]:
    return longest_first(msgpack.decode(each, type=Needle) for each in rows)
