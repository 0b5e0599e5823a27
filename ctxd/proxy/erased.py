"""Keeps erased text out of a request that is passed on without being fitted."""

from msgspec import msgpack

from ctxd.conversations.state import Erased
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
    """None if the body has nothing that was erased. Raises if that cannot be told."""
    scope = (base_url.caller.tenant, base_url.binding.conversation)
    redactions: dict[bytes, bytes] = {}
    erased = Erased()
    with engine.database.reading() as connection:
        for each in tips.property_values(connection, *scope, "redactions"):
            redactions |= msgpack.decode(each)
        for each in tips.property_values(connection, *scope, "erased"):
            erased = erased.joined(msgpack.decode(each, type=Erased))
    if not (redactions or erased.needles):
        return None
    tombstones = Tombstones(dialect, redactions, erased)
    given = read_request(decoded(body, encoding), dialect)
    request = tombstones.masked(given)
    entries = tombstones.without_erased(request.entries(), step=0, after_model=False)
    clean = request.body([entry.raw for entry in entries])
    return None if clean == given.body(given.history) else clean
