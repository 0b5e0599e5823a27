"""Keeps erased text out of a request that is passed on without being fitted."""

from msgspec import msgpack

from ctxd.conversations.tombstones import Tombstones
from ctxd.engine.engine import Engine
from ctxd.messages.dialects import Dialect
from ctxd.messages.request import read_request
from ctxd.proxy.base_urls import BaseUrl
from ctxd.proxy.encodings import decoded
from ctxd.store import tips


def without_erased(
    engine: Engine, base_url: BaseUrl, dialect: Dialect, body: bytes, encoding: str
) -> bytes | None:
    """None if the body has no erased message. Raises if that cannot be told."""
    with engine.database.reading() as connection:
        stored = tips.redactions(connection, base_url.caller.tenant, base_url.binding.conversation)
    redactions: dict[bytes, bytes] = {}
    for each in stored:
        redactions |= msgpack.decode(each)
    if not redactions:
        return None
    request = read_request(decoded(body, encoding), dialect)
    tombstones = Tombstones(dialect, redactions)
    entries = [tombstones.unless_erased(entry) for entry in request.entries()]
    has_erased = any(entry.redacted for entry in entries)
    return request.body([entry.raw for entry in entries]) if has_erased else None
