"""Reads a conversation from the store. That costs its window: hidden entries wait on a shelf."""

from collections.abc import Container, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Raw, msgpack
from msgspec.structs import replace

from ctxd.build import reader_fingerprint
from ctxd.conversations.erased_texts import tenant_needles
from ctxd.conversations.snapshot import LastTurn, Snapshot
from ctxd.conversations.state import Event, Properties, State, Turn
from ctxd.conversations.stored_plans import read_plan
from ctxd.errors import DataLoss, NotFound
from ctxd.fitting.history import History
from ctxd.fitting.outline import Outline
from ctxd.messages.dialects import DIALECTS, OPENAI_CHAT, Dialect
from ctxd.messages.entries import read_entry
from ctxd.messages.layout import as_stored
from ctxd.messages.model import Entry
from ctxd.store import conversations as stored
from ctxd.store import nodes
from ctxd.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

# How far back a load looks for entries that it already has, before it reads them all.
_OVERLAP = 8


def load(known: Snapshot) -> Snapshot:
    """The newest revision. What it shares with the known one is not read again."""
    with known.database.reading() as connection:
        key = stored.find(connection, known.tenant, known.id)
        erased = tenant_needles(connection, known.tenant)
        # What is only in memory, such as a one-turn reminder, may hold a text that is erased now.
        known = known if erased == known.erased_by_tenant else known.blank()
        loaded = _load(connection, known, key) if key else known.blank()
    return replace(loaded, erased_by_tenant=erased)


def is_current(snapshot: Snapshot) -> bool:
    with snapshot.database.reading() as connection:
        if tenant_needles(connection, snapshot.tenant) != snapshot.erased_by_tenant:
            return False
        if not snapshot.key:
            return stored.find(connection, snapshot.tenant, snapshot.id) is None
        return stored.newest_number(connection, snapshot.key) == snapshot.revision


def entry_of(
    node: nodes.Node, dialect: Dialect | None = None, tombstones: Container[bytes] = ()
) -> Entry:
    """Dialects that spell a message alike share its node, so a history names its own."""
    entry = read_entry(dialect or DIALECTS[node.dialect], node.raw)
    entry = as_stored(entry, node.identity, node.layout)
    return replace(entry, redacted=True) if node.raw in tombstones else entry


def branch(connection: "Connection", snapshot: Snapshot, head: bytes, length: int) -> History:
    """A stored branch, which takes from the snapshot's history what the two share."""
    history = snapshot.history
    if not length or history.has(length - 1, head):
        return history.extended(length, [])
    start = max(0, min(length, len(history)) - _OVERLAP)
    found = nodes.branch(connection, snapshot.key, head, start)
    if start and not (found and history.has(start - 1, found[0].parent)):
        start, found = 0, nodes.branch(connection, snapshot.key, head)
    return _joined(snapshot, start, found, length)


def stored_turn(snapshot: Snapshot, turn_id: int) -> Turn:
    if turn_id == snapshot.state.turn and snapshot.last:
        return snapshot.last.turn
    with snapshot.database.reading() as connection:
        turn = _turn(connection, snapshot.key, turn_id)
    if not turn:
        problem = f'The conversation "{snapshot.id}" has no turn {turn_id}. Prepare one first.'
        raise NotFound("TURN_NOT_FOUND", problem)
    return turn


def turn_time(snapshot: Snapshot) -> float:
    """When the last turn was stored, in seconds since the epoch."""
    with snapshot.database.reading() as connection:
        found = stored.revisions_after(connection, snapshot.key, snapshot.state.turn - 1, 1)
    return found[0].created if found else 0


def _load(connection: "Connection", known: Snapshot, key: int) -> Snapshot:
    newest = stored.newest_revision(connection, key)
    state = msgpack.decode(newest.state, type=State)
    fields = {name: Raw(data) for name, data in stored.read_properties(connection, key).items()}
    properties = msgpack.decode(msgpack.encode(fields), type=Properties)
    old = known.properties
    if key != known.key or (properties.redactions, properties.erased) != (
        old.redactions,
        old.erased,
    ):
        known = known.blank()
    new = replace(
        known, key=key, revision=newest.revision, state=state, properties=properties, memos={}
    )
    dialect = DIALECTS[properties.setup.dialect] if properties.setup else OPENAI_CHAT
    if dialect is not known.history.dialect or not known.history:
        new = _from_outline(connection, new.with_history(History(dialect)))
    if properties.setup:
        new = new.with_history(new.history.under(properties.setup.conventions))
    new = new.with_history(branch(connection, new, state.head, state.length))
    if state.plan != known.state.plan:
        plan, header, run = read_plan(connection, key, state.plan, properties.pins)
        new = replace(new, plan=plan, plan_header=header, plan_run=run)
    if state.turn != known.state.turn and (turn := _turn(connection, key, state.turn)):
        last = replace(known.last or LastTurn(turn), turn=turn, plan=None, view=None)
        new = replace(new, last=last)
    return new


def _from_outline(connection: "Connection", snapshot: Snapshot) -> Snapshot:
    """With its whole history, if that opens with the stored outline's steps."""
    key, state, dialect = snapshot.key, snapshot.state, snapshot.history.dialect
    data = stored.read_outline(connection, key, reader_fingerprint())
    outline = msgpack.decode(data, type=Outline) if data else None
    if not outline or outline.reach >= state.length:
        return snapshot
    rest = nodes.branch(connection, key, state.head, outline.reach)
    if not rest or rest[0].parent != outline.ids[-1] or outline.dialect != dialect.name:
        return snapshot
    fetch = partial(_fetch, snapshot.database, key, dialect, snapshot.tombstones.raws)
    opening = replace(snapshot, history=History.outlined(dialect, outline, fetch), outline=outline)
    return opening.with_history(_joined(opening, outline.reach, rest, state.length))


def _joined(snapshot: Snapshot, start: int, found: list[nodes.Node], length: int) -> History:
    if start + len(found) != length:
        raise _damaged()
    history, tombstones = snapshot.history, snapshot.tombstones.raws
    entries = [entry_of(node, history.dialect, tombstones) for node in found]
    return history.extended(start, entries, ids=[node.id for node in found])


def _fetch(
    database: Database, key: int, dialect: Dialect, tombstones: set[bytes], ids: Sequence[bytes]
) -> list[Entry]:
    with database.reading() as connection:
        found = list(nodes.read(connection, key, ids))
    if len(found) < len(ids):
        raise _damaged()
    return [entry_of(node, dialect, tombstones) for node in found]


def _turn(connection: "Connection", key: int, turn_id: int) -> Turn | None:
    found = stored.revisions_after(connection, key, turn_id - 1, 1)
    if found and found[0].revision == turn_id and found[0].kind == Event.TURN:
        return msgpack.decode(found[0].detail, type=Turn)
    return None


def _damaged() -> DataLoss:
    problem = (
        "Messages of this conversation are missing from the database. Restore a backup, or delete"
        " the conversation and send its history again."
    )
    return DataLoss("HISTORY_DAMAGED", problem)
