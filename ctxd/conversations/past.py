"""Rebuilds a conversation as it stood at a past turn, and checks that against what was sent."""

from enum import StrEnum
from typing import TYPE_CHECKING

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ctxd.caching.markers import Marking, marked_again
from ctxd.conversations.loading import branch, entry_of, stored_turn
from ctxd.conversations.sending import spelling_of
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event, Setup, State, Turn
from ctxd.conversations.stored_plans import read_plan
from ctxd.errors import FailedPrecondition
from ctxd.fitting.history import History
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.entries import lasting
from ctxd.store import conversations as stored
from ctxd.store import frames, nodes

if TYPE_CHECKING:
    from sqlalchemy import Connection


class Fidelity(StrEnum):
    EXACT = "exact"
    RESPELLED = "respelled"
    UNPINNED = "unpinned"
    NO_FRAME = "no_frame"
    ERASED = "erased"
    LOST = "lost"


CAVEATS = {
    Fidelity.EXACT: "",
    Fidelity.RESPELLED: (
        "These are the messages that were sent. Reminders for one turn, the spelling of the JSON"
        " and the host's cache markers are not stored, and may have differed."
    ),
    Fidelity.UNPINNED: "A pin has since been removed. A placeholder stands for its text.",
    Fidelity.NO_FRAME: (
        "An older version of ctxd stored this turn, without its system prompt, tools and cost."
    ),
    Fidelity.ERASED: (
        "Something has since been erased from this conversation, so the request is not kept."
    ),
    Fidelity.LOST: "What is stored no longer gives the request that was sent, so it is not shown.",
}


class PastTurn(Struct, frozen=True):
    turn: Turn
    fidelity: Fidelity
    # None if only the turn's figures are known.
    snapshot: Snapshot | None = None
    # None if its frame is not known.
    marking: Marking | None = None

    def body(self) -> bytes:
        if not (self.snapshot and self.marking and self.turn.sending):
            return b""
        request, unsent = self.snapshot.last_request(), self.turn.sending.unsent
        entries = [*request.leading(), *(item.entry.raw for item in self.snapshot.view().items)]
        entries = [self.marking.entries.get(place, raw) for place, raw in enumerate(entries)]
        sent = entries if unsent is None else entries[len(entries) - unsent :]
        return request.body_of(sent, self.marking.fields)


def snapshot_at(now: Snapshot, revision: int) -> Snapshot:
    """Revision zero is the present."""
    if not revision:
        return now
    past = past_turn(now, revision)
    if not past.snapshot:
        raise FailedPrecondition("TURN_NOT_KEPT", CAVEATS[past.fidelity])
    return past.snapshot


def past_turn(now: Snapshot, revision: int) -> PastTurn:
    turn = stored_turn(now, revision)
    with now.database.reading() as connection:
        if max(stored.numbers_of(connection, now.key, Event.REDACTION), default=0) > revision:
            return PastTurn(turn, Fidelity.ERASED)
        then = _rebuilt(connection, now, revision, turn)
    if not then:
        return PastTurn(turn, Fidelity.LOST)
    view, pins = then.view(), {pin.id for pin in now.properties.pins}
    is_unpinned = any(note.pin and note.pin not in pins for note in then.plan.notes)
    is_alike = len(view.items) == turn.view_length if is_unpinned else view.id == turn.view_id
    if not is_alike:
        return PastTurn(turn, Fidelity.LOST)
    if not turn.sending:
        return PastTurn(turn, Fidelity.NO_FRAME, then)
    marking = marked_again(then.target().markable, then.history, view, turn.sending.markers)
    if is_unpinned:
        return PastTurn(turn, Fidelity.UNPINNED, then, marking)
    is_exact = spelling_of(view, marking) == turn.sending.spelling
    return PastTurn(turn, Fidelity.EXACT if is_exact else Fidelity.RESPELLED, then, marking)


def _rebuilt(connection: "Connection", now: Snapshot, revision: int, turn: Turn) -> Snapshot | None:
    state = _state(connection, now.key, revision)
    setup = msgpack.decode(frames.read(connection, now.key, revision), type=Setup)
    if not turn.sending:
        setup = replace(setup, options=replace(setup.options, model=turn.model))
        # The frame may be a later one, in which this history cannot be read.
        if _dialect_of(connection, now.key, state) != setup.dialect:
            return None
    dialect = DIALECTS[setup.dialect]
    then = now if dialect is now.history.dialect else now.with_history(History(dialect))
    history = branch(connection, then, state.head, state.length).under(setup.conventions)
    # The store has each entry as it first came. Memory has it as the host sent it last.
    arrived = min(_state(connection, now.key, revision - 1).length, state.length)
    new = nodes.branch(connection, now.key, state.head, arrived) if arrived < state.length else []
    history = history.extended(
        arrived,
        [entry_of(node, dialect, now.tombstones.raws) for node in new],
        {index: lasting(dialect, history.entries[index]) for index in history.marked},
        [node.id for node in new],
    )
    plan, header, _ = read_plan(connection, now.key, state.plan, now.properties.pins)
    # Which messages were pinned then is not stored.
    then = then.with_history(history).with_properties(setup=setup, pins=())
    return replace(then, revision=revision, state=state, plan=plan, plan_header=header, last=None)


def _dialect_of(connection: "Connection", key: int, state: State) -> str:
    return next((node.dialect for node in nodes.read(connection, key, [state.head])), "")


def _state(connection: "Connection", key: int, revision: int) -> State:
    found = stored.read_revision(connection, key, revision)
    return msgpack.decode(found.state, type=State) if found else State()
