"""Erases a message and all that was derived from it.

Nodes keep their ids, so every reference and branch stays whole. Each erased node gets the bytes of
a stand-in, which also replaces the message whenever the host sends it again.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from blake3 import blake3
from msgspec.structs import replace

from ctxd.conversations.advisers import Adviser
from ctxd.conversations.pins import message_index
from ctxd.conversations.session import Session
from ctxd.conversations.state import Event, Pin
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import after_change
from ctxd.fitting.references import message_reference
from ctxd.messages import jsonio
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.model import Entry, Kind
from ctxd.offload.ids import artifact_id, bare_id, is_artifact_id, linked_artifacts, replying_tool
from ctxd.offload.library import Library, entry_of, messages_of, not_found, reference_in
from ctxd.offload.names import ToolName
from ctxd.offload.stand_ins import stand_in
from ctxd.store import artifacts, relatives, trees

if TYPE_CHECKING:
    from sqlalchemy import Connection

# Shorter lines are too common to show that one text was copied from another.
_TELLING_LINE = 12


class Erased(NamedTuple):
    conversations: list[str]
    ids: list[str]


class _Secret(NamedTuple):
    artifacts: set[str]
    node: bytes = b""
    # None for saved output, and for a message that is erased already.
    entry: Entry | None = None


class _Stored(NamedTuple):
    node: bytes
    dialect: str
    entry: Entry


def redact(library: Library, message: str | int, *, only_here: bool) -> Erased:
    conversations = library.conversations
    with library.session() as session:
        secret = _secret(library, session, message)
        nodes = [secret.node, *(each.node for each in _holding(session, secret))]
        with library.database.reading() as connection:
            others = relatives.holding(connection, session.key, nodes, secret.artifacts)
    erased = Erased([], [])
    # This one comes last, so that running it again after a failure still finds the others.
    for id in [library.id] if only_here else [*others, library.id]:
        erase = partial(_erase, advisers=conversations.advisers, secret=secret)
        if ids := conversations.update(library.tenant, id, erase):
            erased.conversations.append(id)
            erased.ids.extend(each for each in ids if each not in erased.ids)
    library.database.reclaim()
    return erased


def _secret(library: Library, session: Session, message: str | int) -> _Secret:
    if isinstance(message, int):
        id = message_reference(session.history.ids[message_index(session, message)])
    elif is_artifact_id(id := bare_id(message)):
        return _Secret({library.artifact(id).id})
    reference = reference_in(id)
    if reference.is_history:
        raise not_found("")
    ((node, entry),) = messages_of(session, reference)
    if entry.raw in session.attachments.redactions.values():
        return _Secret(set(), node)
    texts = [jsonio.utf8(text) for text in _texts(entry) if not replying_tool(text)]
    linked = {each for text in texts for each in linked_artifacts(text)}
    return _Secret(linked | {artifact_id(blake3(text).digest()) for text in texts}, node, entry)


def _holding(session: Session, secret: _Secret) -> list[_Stored]:
    """The messages, on all branches, that are the secret, preview it or have read it back."""
    stand_ins = set(session.attachments.redactions.values())
    with session.database.reading() as connection:
        every = trees.read(connection, session.key, trees.node_ids(connection, session.key))
        stored = [_Stored(n.id, n.dialect, entry_of(n)) for n in every if n.raw not in stand_ins]
    original = secret.entry or next((s.entry for s in stored if s.node == secret.node), None)
    texts = _texts(original) if original else []
    lines = {line for text in texts for line in text.splitlines() if len(line) >= _TELLING_LINE}

    def is_source(entry: Entry) -> bool:
        # The same words in another dialect have another identity.
        is_translation = bool(lines) and _texts(entry) == texts
        is_same = original is not None and entry.identity == original.identity
        return is_same or is_translation or bool(linked_artifacts(entry.raw) & secret.artifacts)

    sources = {each.node for each in stored if is_source(each.entry)}
    names = secret.artifacts | set(map(message_reference, sources))

    def has_read(text: str) -> bool:
        if replying_tool(text) in ("", ToolName.LIST):
            return False
        return any(name in text for name in names) or not lines.isdisjoint(text.splitlines())

    return [s for s in stored if s.node in sources or any(map(has_read, _texts(s.entry)))]


def _erase(session: Session, advisers: Sequence[Adviser], secret: _Secret) -> list[str]:
    found = _holding(session, secret)
    with session.database.reading() as connection:
        own = {artifact.id for artifact in artifacts.listed(connection, session.key)}
    if not (found or own & secret.artifacts):
        return []
    redactions = dict(session.attachments.redactions)
    for node, dialect, entry in found:
        text = f"[Erased on request: {message_reference(node)}]"
        redactions.setdefault(entry.identity, stand_in(DIALECTS[dialect], entry, text))
    texts = [jsonio.utf8(text) for each in found for text in _texts(each.entry)]
    pins = tuple(pin for pin in session.attachments.pins if not _quotes(pin, redactions, texts))
    plan = _plan_without(session, {each.node for each in found}, pins)

    def write(connection: "Connection") -> None:
        for node, _, entry in found:
            raw = redactions[entry.identity]
            trees.overwrite(connection, session.tenant, session.key, node, raw)
        artifacts.remove(connection, session.key, secret.artifacts)
        trees.remove_plans_before(connection, session.key, session.revision + 1)
        for adviser in advisers:
            adviser.redact(connection, session.key)

    session.commit(
        Event.REDACTION,
        state=replace(session.state, epoch=session.state.epoch + 1),
        attachments=replace(session.attachments, pins=pins, redactions=redactions),
        plan=plan,
        writes=[write],
    )
    session.history, session.last_sent = History(session.history.dialect), None
    session.load()
    return [*(message_reference(each.node) for each in found), *sorted(own & secret.artifacts)]


def _plan_without(session: Session, nodes: set[bytes], pins: Iterable[Pin]) -> Plan:
    """Only what cannot have been derived from the nodes. The next turn cuts again if it must."""
    history, plan = session.history, session.plan
    erased = [index for index, node in enumerate(history.ids) if node in nodes]
    steps = set(map(history.step_of, erased))
    edits = {i: own for i, own in plan.edits.items() if history.step_of(i) not in steps}
    if plan.summary or (erased and erased[0] < plan.hidden):
        plan = replace(plan.restored(), length=plan.length, budget=plan.budget)
    shown = {"", *(pin.id for pin in pins)}
    plan = replace(plan, edits=edits, notes=tuple(n for n in plan.notes if n.pin in shown))
    # A step that has lost its signed reasoning must be sent as another provider's would be.
    if signed := [index for index in erased if _is_signed(history.entries[index])]:
        foreign = max(plan.foreign, signed[-1] + 1)
        plan = replace(plan, foreign=foreign, reasoning_from=max(foreign, plan.reasoning_from))
    return after_change(session.viewer(), plan) if erased else plan


def _is_signed(entry: Entry) -> bool:
    return any(block.kind is Kind.REASONING or block.signature for block in entry.message.blocks)


def _quotes(pin: Pin, redactions: dict[bytes, bytes], texts: list[bytes]) -> bool:
    if pin.identity:
        return pin.identity in redactions
    return any(pin.text in t or (len(t) >= _TELLING_LINE and t in pin.text) for t in texts)


def _texts(entry: Entry) -> list[str]:
    return [block.text for block in entry.message.blocks if block.text and not block.ephemeral]
