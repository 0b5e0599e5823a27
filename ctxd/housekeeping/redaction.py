"""Erases a message and all that was derived from it.

Nodes keep their ids, so every reference and branch stays whole. Each erased node gets the bytes of
a tombstone, which also replaces the message whenever the host sends it again.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from blake3 import blake3
from msgspec.structs import replace

from ctxd.conversations.loading import entry_of
from ctxd.conversations.owners import RowOwner
from ctxd.conversations.pins import message_index
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Erased, Event, Pin, Reply
from ctxd.conversations.transition import Transition
from ctxd.fitting.plan import Plan
from ctxd.fitting.references import message_reference
from ctxd.housekeeping.copies import Copies, texts_of
from ctxd.housekeeping.erased_plan import plan_without
from ctxd.messages import jsonio
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.entries import note_entry, read_entry, tombstone
from ctxd.messages.model import Entry
from ctxd.messages.traces import TELLING_LENGTH, Trace, lines_in, trace_of
from ctxd.offload.ids import artifact_id, bare_id, is_artifact_id, linked_artifacts, replying_tool
from ctxd.offload.library import Library, messages_of, not_found, reference_in
from ctxd.store import artifacts, relatives, trees
from ctxd.store.nodes import read as read_nodes
from ctxd.store.plans import FIRST_PLAN

if TYPE_CHECKING:
    from sqlalchemy import Connection


class Erasure(NamedTuple):
    conversations: list[str]
    ids: list[str]

    def add(self, conversation: str, ids: list[str]) -> None:
        self.conversations.append(conversation)
        self.ids.extend(each for each in ids if each not in self.ids)


class _Secret(NamedTuple):
    artifacts: set[str]
    node: bytes = b""
    # None for saved output, and for a message that is erased already.
    entry: Entry | None = None


class _Stored(NamedTuple):
    node: bytes
    dialect: str
    entry: Entry


def redact(library: Library, message: str | int, *, only_here: bool) -> Erasure:
    conversations = library.conversations
    with library.snapshot() as snapshot:
        secret = _secret(library, snapshot, message)
        nodes = [secret.node, *(each.node for each in _holding(snapshot, secret))]
        with library.database.reading() as connection:
            others = relatives.holding(connection, snapshot.key, nodes, secret.artifacts)
    erased = Erasure([], [])
    # This one comes last, so that running it again after a failure still finds the others.
    for id in [library.id] if only_here else [*others, library.id]:
        erase = partial(_erase, owners=conversations.owners, secret=secret)
        if ids := conversations.apply(library.tenant, id, erase):
            erased.add(id, ids)
    library.database.reclaim(scrub=True)
    return erased


def _secret(library: Library, snapshot: Snapshot, message: str | int) -> _Secret:
    if isinstance(message, int):
        id = message_reference(snapshot.history.ids[message_index(snapshot, message)])
    elif is_artifact_id(id := bare_id(message)):
        return _Secret({library.artifact(id).id})
    reference = reference_in(id)
    if reference.is_history:
        raise not_found("")
    ((node, entry),) = messages_of(snapshot, reference)
    if entry.raw in snapshot.properties.redactions.values():
        return _Secret(set(), node)
    texts = [jsonio.utf8(text) for text in texts_of(entry) if not replying_tool(text)]
    linked = {each for text in texts for each in linked_artifacts(text)}
    return _Secret(linked | {artifact_id(blake3(text).digest()) for text in texts}, node, entry)


def _holding(snapshot: Snapshot, secret: _Secret) -> list[_Stored]:
    """The messages, on all branches, that are the secret, preview it or have read it back."""
    tombstones = set(snapshot.properties.redactions.values())
    dialect = snapshot.history.dialect.name
    decoded = {(dialect, entry.raw): entry for entry in snapshot.history.entries}
    with snapshot.database.reading() as connection:
        stored = [
            _Stored(n.id, n.dialect, decoded.get((n.dialect, n.raw)) or entry_of(n))
            for n in read_nodes(connection, snapshot.key, trees.node_ids(connection, snapshot.key))
            if n.raw not in tombstones
        ]
    original = secret.entry or next((s.entry for s in stored if s.node == secret.node), None)
    texts = texts_of(original) if original else []
    is_telling = any(len(line) >= TELLING_LENGTH for text in texts for line in text.splitlines())

    def is_source(entry: Entry) -> bool:
        # The same words in another dialect have another identity.
        is_translation = is_telling and texts_of(entry) == texts
        is_same = original is not None and entry.identity == original.identity
        return is_same or is_translation or bool(linked_artifacts(entry.raw) & secret.artifacts)

    found = {each.node: each for each in stored if is_source(each.entry)}
    sources = [each.entry for each in found.values()]
    copies = Copies(secret.artifacts, [*sources, original] if original else sources)
    while True:
        copies.ids.update(map(message_reference, found))
        more = {s.node: s for s in stored if s.node not in found and copies.are_in(s.entry)}
        if not more:
            return list(found.values())
        found |= more


def _erase(
    snapshot: Snapshot, owners: Sequence[RowOwner], secret: _Secret
) -> tuple[Transition | None, list[str]]:
    found = _holding(snapshot, secret)
    with snapshot.database.reading() as connection:
        own = {artifact.id for artifact in artifacts.listed(connection, snapshot.key)}
    if not (found or own & secret.artifacts):
        return None, []
    redactions = dict(snapshot.properties.redactions)
    for node, dialect, entry in found:
        redactions.setdefault(entry.identity, tombstone(DIALECTS[dialect], entry, _notice(node)))
    outputs = tuple(sorted(own & secret.artifacts))
    erased = Erased(tuple(_traces(snapshot, found)), outputs=outputs)
    erased = snapshot.properties.erased.joined(erased)
    texts = [jsonio.utf8(text) for each in found for text in texts_of(each.entry)]
    pins = tuple(pin for pin in snapshot.properties.pins if not _quotes(pin, redactions, texts))
    nodes = {each.node for each in found}
    plan = plan_without(snapshot, nodes, pins)
    for entry in _left_with_host(snapshot, nodes, plan):
        text = f"[Erased on request: copy {entry.identity.hex()[:12]}]"
        redactions.setdefault(entry.identity, tombstone(snapshot.history.dialect, entry, text))

    def write(connection: "Connection", key: int) -> None:
        for node, dialect, entry in found:
            new = read_entry(DIALECTS[dialect], redactions[entry.identity])
            trees.overwrite(connection, snapshot.tenant, key, node, new)
        artifacts.remove(connection, key, secret.artifacts)
        for owner in owners:
            owner.redact(connection, key)

    # The last reply, which is kept for a chain to go on from, may quote the secret.
    chain = replace(snapshot.properties.chain, reply=Reply())
    after = replace(
        snapshot.with_properties(pins=pins, redactions=redactions, erased=erased, chain=chain),
        plan=plan,
    )
    ids = [*(message_reference(each.node) for each in found), *outputs]
    return Transition(Event.REDACTION, snapshot, after, resumes=FIRST_PLAN, writes=[write]), ids


def _notice(node: bytes) -> str:
    return f"[Erased on request: {message_reference(node)}]"


def _traces(snapshot: Snapshot, found: list[_Stored]) -> Iterator[Trace]:
    history, nodes = snapshot.history, {each.node for each in found}
    own = list(zip(history.ids, history.entries, strict=True))
    common = {line for id, entry in own if id not in nodes for line in lines_in(entry)}
    steps = {id: history.step_of(index) for index, id in enumerate(history.ids) if id in nodes}
    for node, _, entry in found:
        yield trace_of(entry, _notice(node), steps.get(node, history.newest_step), common)


def _left_with_host(snapshot: Snapshot, nodes: set[bytes], plan: Plan) -> Iterator[Entry]:
    """The stubs and notes that go. A host that keeps the fitted body as its history has them."""
    history = snapshot.history
    for note in set(snapshot.plan.notes).difference(plan.notes):
        yield note_entry(history.dialect, jsonio.from_utf8(note.text))
    for item in snapshot.view().items if snapshot.plan.edits else ():
        if item.source in snapshot.plan.edits and history.ids[item.source] in nodes:
            yield item.entry


def _quotes(pin: Pin, redactions: dict[bytes, bytes], texts: list[bytes]) -> bool:
    if pin.identity:
        return pin.identity in redactions
    return any(pin.text in t or (len(t) >= TELLING_LENGTH and t in pin.text) for t in texts)
