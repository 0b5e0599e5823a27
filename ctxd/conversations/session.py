"""One conversation in memory: a cache of its newest revision.

It is used under its lock, and changes only through `commit`. If another daemon has written since it
was loaded, `commit` raises `Aborted` and stores nothing.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec import Raw, msgpack
from msgspec.structs import replace

from ctxd.conversations.state import Attachments, Event, State, Turn
from ctxd.conversations.target import Options, Target
from ctxd.errors import FailedPrecondition, InvalidArgument, NotFound
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan
from ctxd.fitting.view import View
from ctxd.fitting.viewer import Viewer
from ctxd.messages.dialects import DIALECTS, OPENAI_CHAT
from ctxd.messages.entries import lasting, read_entry
from ctxd.messages.frame import Frame
from ctxd.messages.model import Entry, Kind
from ctxd.messages.request import Opening, Request, assemble, cannot_continue
from ctxd.settings.configuration import Configuration
from ctxd.store import conversations as stored
from ctxd.store import nodes
from ctxd.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

Write = Callable[["Connection"], object]

# How far back a reload looks for entries that it already has, before it reads them all.
_OVERLAP = 8


class Session:
    def __init__(
        self,
        database: Database,
        tenant: str,
        id: str,
        configuration: Callable[[], Configuration],
        clock: Callable[[], float],
    ) -> None:
        self.database, self.tenant, self.id = database, tenant, id
        self.configuration, self.clock = configuration, clock
        self.lock = threading.RLock()
        self.loaded = False
        # For advisers: whether the caller of the turn being prepared may use the daemon's disk.
        self.local_turn = False
        self.forget()

    def forget(self) -> None:
        """Drop all that is held in memory. `load` must follow."""
        # Zero until the conversation is stored.
        self.key = self.revision = 0
        self.state = State()
        self.attachments = Attachments()
        self.history = History(OPENAI_CHAT)
        self.plan = Plan()
        self.plan_parent: int | None = None
        self.last_turn: Turn | None = None
        # The last turn's plan and view, if this process prepared it.
        self.last_sent: tuple[Plan, View] | None = None
        # The last whole request that this process prepared, and its id, for the next to continue.
        self.continuable: tuple[str, Request] | None = None
        # For what is derived from the store, here and by advisers. A reload empties it.
        self.cache: dict[str, Any] = {}
        self._target: Target | None = None
        self._viewer: Viewer | None = None

    def is_current(self) -> bool:
        with self.database.reading() as connection:
            if not self.key:
                return stored.find(connection, self.tenant, self.id) is None
            return stored.newest_number(connection, self.key) == self.revision

    def load(self) -> None:
        self.loaded = False
        with self.database.reading() as connection:
            key = stored.find(connection, self.tenant, self.id)
            if key != self.key:
                self.forget()
            if key:
                self._load(connection, key)
        self.loaded = True

    def require_stored(self) -> None:
        if not self.key:
            raise NotFound.conversation(self.id)

    def commit(
        self,
        event: Event,
        *,
        detail: object = None,
        state: State | None = None,
        attachments: Attachments | None = None,
        plan: Plan | None = None,
        undone_by: int | None = None,
        new_from: int | None = None,
        request_id: str = "",
        view_departs: int | None = None,
        writes: Sequence[Write] = (),
    ) -> None:
        """Store the next revision, with `writes` in the same transaction.

        `undone_by` is the id of the plan that undoing `plan` brings back. The history is stored
        from the entry `new_from` on.
        """
        number, history, now = self.revision + 1, self.history, self.clock()
        state, attachments = state or self.state, attachments or self.attachments
        if new_from is not None:
            state = replace(state, head=history.head, length=len(history), history_revision=number)
        if plan:
            state = replace(state, plan=number)
        changed = {
            name: msgpack.encode(value)
            for name in Attachments.__struct_fields__
            if (value := getattr(attachments, name)) != getattr(self.attachments, name)
        }
        new = [] if new_from is None else [self._node(i) for i in range(new_from, len(history))]
        encoded = (msgpack.encode(state), msgpack.encode(detail), request_id, view_departs)
        try:
            with self.database.writing(concurrent=not writes) as connection:
                self.key = self.key or stored.create(connection, self.tenant, self.id, now)
                stored.add_revision(
                    connection, self.key, stored.Revision(number, event, now, *encoded)
                )
                if new:
                    nodes.add(connection, self.tenant, self.key, new)
                if changed:
                    stored.write_attachments(connection, self.key, changed)
                if plan:
                    reach = min(plan.reach, len(history))
                    anchor = history.ids[reach - 1] if reach else b""
                    header = stored.PlanHeader(number, undone_by, reach, anchor)
                    stored.add_plan(connection, self.key, header, msgpack.encode(plan))
                for write in writes:
                    write(connection)
        except BaseException:
            self.loaded = False
            self.key = self.key if self.revision else 0
            raise
        self.revision, self.state, self.attachments = number, state, attachments
        if plan:
            self.plan, self.plan_parent = plan, undone_by

    def last_request(self) -> Request:
        """The last turn's request, without its history."""
        setup = self.attachments.setup
        if not setup:
            problem = f'The conversation "{self.id}" has no history yet. Prepare a turn first.'
            raise FailedPrecondition("NO_HISTORY", problem)
        return assemble(DIALECTS[setup.dialect], setup.fields, list(setup.leading))

    def opening(self, request_id: str, kept: int) -> Opening:
        """The first entries of the last whole request, which must be the one with this id."""
        if self.continuable and self.continuable[0] == request_id:
            request = self.continuable[1]
            if 0 <= kept <= len(entries := request.whole_history):
                return Opening(request.dialect.history_key, entries[:kept])
        raise cannot_continue()

    def target(self, frame: Frame | None = None, options: Options | None = None) -> Target:
        """For a frame and options; by default, those of the last turn."""
        frame, setup = frame or self.last_request().frame, self.attachments.setup
        options = options or (setup.options if setup else Options())
        configuration, known = self.configuration(), self._target
        if not (
            known
            and known.frame is frame
            and known.configuration is configuration
            and known.options == options
        ):
            known = self._target = Target(configuration, frame, options)
        return known

    def viewer(self, target: Target | None = None) -> Viewer:
        self._viewer = (target or self.target()).viewer(self.history, self._viewer)
        return self._viewer

    def view(self) -> View:
        """The history under the plan: what the last turn sent, unless the plan changed since."""
        return self.viewer().view(self.plan)

    def shows(self, index: int, position: int) -> bool:
        """Whether a block of the history is in the window, whole."""
        history, plan = self.history, self.plan
        if position in plan.edits.get(index, ()) or history.entries[index].redacted:
            return False
        if not plan.hides(index, history):
            return True
        is_result = history.entries[index].message.blocks[position].kind is Kind.TOOL_RESULT
        return index in plan.spared and not is_result

    def turn(self, turn_id: int) -> Turn:
        if turn_id == self.state.turn and self.last_turn:
            return self.last_turn
        with self.database.reading() as connection:
            turn = self._turn(connection, turn_id)
        if not turn:
            problem = f'The conversation "{self.id}" has no turn {turn_id}. Prepare one first.'
            raise NotFound("TURN_NOT_FOUND", problem)
        return turn

    def stored_plan(self, connection: "Connection", id: int) -> tuple[Plan, stored.PlanHeader]:
        if not id:
            return Plan(), stored.PlanHeader(id, parent=None, reach=0, anchor=b"")
        header, data = stored.read_plan(connection, self.key, id)
        return msgpack.decode(data, type=Plan), header

    def branch(self, connection: "Connection", head: bytes, length: int) -> tuple[int, list[Entry]]:
        """How many entries a stored branch shares with the history for sure, and its others."""
        history = self.history
        if not length or history.has(length - 1, head):
            return length, []
        start = max(0, min(length, len(history)) - _OVERLAP)
        found = nodes.branch(connection, self.key, head, start)
        if start and not history.has(start - 1, found[0].parent):
            start, found = 0, nodes.branch(connection, self.key, head)
        erased = {raw: identity for identity, raw in self.attachments.redactions.items()}
        entries = [read_entry(history.dialect, node.raw) for node in found]
        return start, [
            replace(entry, identity=erased[entry.raw], redacted=True)
            if entry.raw in erased
            else entry
            for entry in entries
        ]

    def identity_of(self, entry: Entry) -> bytes:
        """A stand-in that the host sends back, however it spells it, is the erased message."""
        dialect = self.history.dialect
        if (key := f"erased in {dialect.name}") not in self.cache:
            self.cache[key] = {}
            for identity, tombstone in self.attachments.redactions.items():
                # It may be from a branch in another dialect.
                with suppress(InvalidArgument):
                    self.cache[key].setdefault(read_entry(dialect, tombstone).identity, identity)
        erased: dict[bytes, bytes] = self.cache[key]
        return erased.get(entry.identity, entry.identity)

    def unless_erased(self, entry: Entry) -> Entry:
        """The entry as it is once stored."""
        redactions = self.attachments.redactions
        if redactions and (tombstone := redactions.get(identity := self.identity_of(entry))):
            erased = read_entry(self.history.dialect, tombstone)
            return replace(erased, identity=identity, redacted=True)
        return entry

    def _load(self, connection: "Connection", key: int) -> None:
        newest = stored.newest_revision(connection, key)
        state = msgpack.decode(newest.state, type=State)
        fields = {
            name: Raw(data) for name, data in stored.read_attachments(connection, key).items()
        }
        attachments = msgpack.decode(msgpack.encode(fields), type=Attachments)
        dialect = DIALECTS[attachments.setup.dialect] if attachments.setup else OPENAI_CHAT
        if attachments.redactions != self.attachments.redactions:
            self.forget()
        if dialect is not self.history.dialect:
            self.history = History(dialect)
        self.key, self.attachments, self.cache = key, attachments, {}
        self.history.replace_from(*self.branch(connection, state.head, state.length))
        if state.plan != self.state.plan:
            self.plan, header = self.stored_plan(connection, state.plan)
            self.plan_parent = header.parent
        if state.turn != self.state.turn:
            self.last_turn, self.last_sent = self._turn(connection, state.turn), None
        self.revision, self.state = newest.revision, state

    def _turn(self, connection: "Connection", turn_id: int) -> Turn | None:
        found = stored.revisions_after(connection, self.key, turn_id - 1, 1)
        if found and found[0].revision == turn_id and found[0].kind == Event.TURN:
            return msgpack.decode(found[0].detail, type=Turn)
        return None

    def _node(self, index: int) -> nodes.Node:
        history = self.history
        parent = history.ids[index - 1] if index else b""
        raw = lasting(history.dialect, history.entries[index]).raw
        return nodes.Node(history.ids[index], parent, index, history.dialect.name, raw)
