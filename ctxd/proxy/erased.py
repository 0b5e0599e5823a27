"""Keeps erased text out of requests that no stored conversation knows."""

from msgspec import msgpack

from ctxd.conversations.erased_texts import tenant_needles
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Erased, Event
from ctxd.conversations.tombstones import Tombstones
from ctxd.conversations.transition import Transition
from ctxd.engine.engine import Engine
from ctxd.messages.dialects import Dialect
from ctxd.messages.masking import Needle
from ctxd.messages.request import Request, read_request
from ctxd.proxy.base_urls import BaseUrl
from ctxd.proxy.encodings import decoded
from ctxd.store import tips


def without_erased(
    engine: Engine, base_url: BaseUrl, dialect: Dialect, body: bytes, encoding: str
) -> bytes | None:
    """None if the body has nothing that was erased. Raises if that cannot be told."""
    with engine.database.reading() as connection:
        texts = tenant_needles(connection, base_url.caller.tenant)
    if not (tombstones := _tombstones(engine, base_url, dialect, texts)):
        return None
    return _cleaned(tombstones, read_request(decoded(body, encoding), dialect))


def inherit_erasures(engine: Engine, base_url: BaseUrl, id: str, request: Request) -> None:
    """For a new conversation, if it holds what was erased: agents carry messages over."""
    tombstones = _tombstones(engine, base_url, request.dialect)
    if not (tombstones and _cleaned(tombstones, request)):
        return

    def inherit(before: Snapshot) -> tuple[Transition, None]:
        after = before.with_properties(redactions=tombstones.redactions, erased=tombstones.erased)
        return Transition(Event.CREATED, before, after), None

    engine.conversations.apply(base_url.caller.tenant, id, inherit, create=True)


def _tombstones(
    engine: Engine, base_url: BaseUrl, dialect: Dialect, texts: tuple[Needle, ...] = ()
) -> Tombstones | None:
    scope = (base_url.caller.tenant, base_url.binding.conversation)
    redactions: dict[bytes, bytes] = {}
    erased = Erased(needles=texts)
    with engine.database.reading() as connection:
        for each in tips.property_values(connection, *scope, "redactions"):
            redactions |= msgpack.decode(each)
        for each in tips.property_values(connection, *scope, "erased"):
            erased = erased.joined(msgpack.decode(each, type=Erased))
    return Tombstones(dialect, redactions, erased) if redactions or erased.needles else None


def _cleaned(tombstones: Tombstones, given: Request) -> bytes | None:
    request = tombstones.masked(given)
    entries = tombstones.without_erased(request.entries(), step=0, after_model=False)
    clean = request.body([entry.raw for entry in entries])
    return None if clean == given.body(given.history) else clean
