"""Erases a text wherever it stands, and leaves the rest of each message as it is."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec import msgpack
from msgspec.structs import replace

from ctxd.conversations.loading import entry_of
from ctxd.conversations.owners import RowOwner
from ctxd.conversations.registry import Conversations
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Erased, Event, Properties, Reply
from ctxd.conversations.transition import Transition
from ctxd.errors import NotFound, ResourceExhausted
from ctxd.fitting.references import message_reference
from ctxd.housekeeping.erased_plan import plan_without
from ctxd.housekeeping.redaction import Erasure
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.entries import read_entry
from ctxd.messages.masking import Needle, masked, masked_json, needle_of, spellings
from ctxd.offload.content import Stored
from ctxd.store import artifacts, edits, erased_texts, nodes, rules, tenants, trees
from ctxd.store.plans import FIRST_PLAN
from ctxd.store.scanning import own_values

if TYPE_CHECKING:
    from sqlalchemy import Connection

MAX_NEEDLES = 2000


def erase_text(
    conversations: Conversations, tenant: str, text: str, named: str, *, only_here: bool
) -> Erasure:
    """From each conversation that holds it. The named one, if any, keeps it out in any case."""
    needles, database = tuple(map(needle_of, spellings(text))), conversations.database
    if named:
        conversations.key(tenant, named)
    if only_here and len({*conversations.erased(tenant, named).needles, *needles}) > MAX_NEEDLES:
        problem = "Too many texts have been erased from one conversation. Delete it instead."
        raise ResourceExhausted("TOO_MANY_ERASED_TEXTS", problem, limit=MAX_NEEDLES)
    with database.writing() as connection:
        if not only_here:
            # From here on no commit stores it, so none gets behind the search.
            erased_texts.add(connection, tenant, map(msgpack.encode, needles))
        ids = [named] if only_here else tenants.conversation_ids(connection, tenant)
    erased = Erasure([], [])
    for id in sorted(ids):
        erase = partial(_erase, owners=conversations.owners, needles=needles, is_named=id == named)
        # It may have been deleted meanwhile.
        with suppress(NotFound):
            if (found := conversations.apply(tenant, id, erase)) is not None:
                erased.add(id, found)
    with database.writing() as connection:
        edits.erase_for_tenant(connection, tenant)
        rules.rewrite(connection, tenant, partial(masked, needles=needles))
    database.reclaim(scrub=True)
    return erased


def erase_again(conversations: Conversations, tenant: str, id: str) -> None:
    """For a conversation that was stored whole: its export may be older than an erasure."""

    def erase(snapshot: Snapshot) -> tuple[Transition | None, list[str] | None]:
        needles = snapshot.erased_by_tenant
        return _erase(snapshot, conversations.owners, needles) if needles else (None, None)

    if conversations.apply(tenant, id, erase) is not None:
        conversations.database.reclaim(scrub=True)


def allow_text(conversations: Conversations, tenant: str, text: str) -> Erasure:
    """Stop masking it in what arrives. What is stored stays masked."""
    needles, allowed = set(map(needle_of, spellings(text))), Erasure([], [])
    with conversations.database.writing() as connection:
        removed = erased_texts.remove(connection, tenant, map(msgpack.encode, needles))
        ids = tenants.conversation_ids(connection, tenant)

    def allow(before: Snapshot) -> tuple[Transition, None]:
        old = before.properties.erased
        left = tuple(each for each in old.needles if each not in needles)
        after = before.with_properties(erased=replace(old, needles=left))
        return Transition(Event.TEXT_ALLOWED, before, after), None

    for id in sorted(ids):
        if needles.intersection(conversations.erased(tenant, id).needles):
            with suppress(NotFound):
                conversations.apply(tenant, id, allow)
                allowed.add(id, [])
    if not (removed or allowed.conversations):
        problem = "That text is not masked. Give a whole line, just as it was erased."
        raise NotFound("TEXT_NOT_ERASED", problem)
    return allowed


def _erase(
    snapshot: Snapshot,
    owners: Sequence[RowOwner],
    needles: tuple[Needle, ...],
    is_named: bool = False,
) -> tuple[Transition | None, list[str] | None]:
    """Gives the ids of what held the text, or None if the conversation does not change."""
    key, old = snapshot.key, snapshot.properties
    with snapshot.database.reading() as connection:
        every = nodes.read(connection, key, trees.node_ids(connection, key))
        pairs = ((node, masked_json(node.raw, needles)) for node in every)
        changed = [node._replace(raw=raw) for node, raw in pairs if raw is not node.raw]
        is_elsewhere = any(_holds(value, needles) for value in own_values(connection, key))
        listed = artifacts.listed(connection, key)
    saved = [each.id for each in listed if _is_in_output(snapshot, each, needles)]
    properties = _masked_properties(old, needles)
    if not (changed or saved or is_elsewhere or (is_named and properties.erased != old.erased)):
        return None, None
    aliases = {read_entry(DIALECTS[n.dialect], n.raw).identity: n.identity for n in changed}
    properties = replace(properties, erased=properties.erased.joined(Erased(aliases=aliases)))
    same_pins = [pin for pin in properties.pins if pin in old.pins]
    plan = plan_without(snapshot, {node.id for node in changed}, same_pins)

    def write(connection: "Connection", key: int) -> None:
        for node in changed:
            trees.overwrite(connection, snapshot.tenant, key, node.id, entry_of(node))
        artifacts.remove(connection, key, saved)
        for owner in owners:
            owner.redact(connection, key)

    after = replace(snapshot, properties=properties, plan=plan)
    ids = [message_reference(node.id) for node in changed] + saved
    ids += [pin.id for pin in old.pins if pin not in same_pins]
    return Transition(Event.REDACTION, snapshot, after, resumes=FIRST_PLAN, writes=[write]), ids


def _masked_properties(old: Properties, needles: tuple[Needle, ...]) -> Properties:
    setup = old.setup and replace(
        old.setup,
        fields=tuple((key, masked_json(raw, needles)) for key, raw in old.setup.fields),
        leading=tuple(masked_json(raw, needles) for raw in old.setup.leading),
    )
    return replace(
        old,
        setup=setup,
        pins=tuple(replace(pin, text=masked(pin.text, needles)) for pin in old.pins),
        redactions={key: masked_json(raw, needles) for key, raw in old.redactions.items()},
        erased=old.erased.with_needles(needles),
        chain=replace(old.chain, reply=Reply()),
    )


def _is_in_output(
    snapshot: Snapshot, saved: artifacts.Artifact, needles: tuple[Needle, ...]
) -> bool:
    pieces = (
        Stored(snapshot.database, saved.id, saved.size, saved.blob).pieces() if saved.blob else ()
    )
    carried = b""
    for _, piece in pieces:
        if _holds(carried + piece, needles):
            return True
        carried = (carried + piece)[-needles[0].length :]
    return _holds(saved.description.encode(), needles)


def _holds(data: bytes, needles: tuple[Needle, ...]) -> bool:
    return masked(data, needles) != data
