"""All conversations: gives access to each under its lock, and forks, lists and deletes them."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ctxd.conversations.erased_texts import tenant_needles
from ctxd.conversations.loading import is_current
from ctxd.conversations.owners import RowOwner
from ctxd.conversations.recent import Name, Recent
from ctxd.conversations.session import Session
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Erased, Event, State, Turn
from ctxd.conversations.transition import Transition
from ctxd.errors import AlreadyExists, CtxdError, NotFound
from ctxd.settings.configuration import Configurations
from ctxd.store import conversations as stored
from ctxd.store import frames, nodes, plans
from ctxd.store.database import Database

if TYPE_CHECKING:
    from sqlalchemy import Connection

T = TypeVar("T")

_ATTEMPTS = 20
_FORKED = (
    stored.revisions,
    frames.frames,
    stored.properties,
    plans.plans,
    stored.outlines,
    nodes.nodes,
)


class Listing(Struct, frozen=True):
    id: str
    revision: int
    messages: int
    created: float
    updated: float
    turn: Turn
    is_replanned: bool


class Conversations:
    def __init__(
        self,
        database: Database,
        configurations: Configurations,
        clock: Callable[[], float],
        owners: Sequence[RowOwner],
    ) -> None:
        self.database, self.configurations, self.clock = database, configurations, clock
        self.owners = owners
        # Called with the tenant and the id, on the writer's thread, after a new revision.
        self.listeners: list[Callable[[str, str], None]] = []
        self._lock = threading.Lock()
        # A session that is in use stays the only one for its conversation, even once evicted.
        self._alive: WeakValueDictionary[Name, Session] = WeakValueDictionary()
        self._recent = Recent()

    @contextmanager
    def open(self, tenant: str, id: str, *, create: bool = False) -> Iterator[Snapshot]:
        """The conversation as it is stored now, for reading under its lock."""
        with self._locked(tenant, id) as session:
            if session.is_stale or not is_current(session.snapshot):
                session.reload()
            if create and not session.snapshot.key:
                self.update(tenant, id, _store_if_new, create=True)
            session.snapshot.require_stored()
            yield session.snapshot

    @contextmanager
    def as_held(self, tenant: str, id: str) -> Iterator[Snapshot | None]:
        """The conversation as this process has it, which may be behind. None: busy, or not held."""
        with self._lock:
            session = self._alive.get((tenant, id))
        if not (session and session.lock.acquire(blocking=False)):
            yield None
            return
        try:
            yield None if session.is_stale else session.snapshot
        finally:
            session.lock.release()

    def apply(
        self,
        tenant: str,
        id: str,
        decide: Callable[[Snapshot], tuple[Transition | None, T]],
        *,
        create: bool = False,
    ) -> T:
        """Commit the transition that a function decides on, if any, and return its result."""

        def change(session: Session) -> T:
            transition, result = decide(session.snapshot)
            if transition:
                session.commit(transition)
            return result

        return self.update(tenant, id, change, create=create)

    def update(
        self, tenant: str, id: str, change: Callable[[Session], T], *, create: bool = False
    ) -> T:
        """Run a change that commits for itself; again, if another daemon had written first.

        With `create`, the conversation may not be stored yet: its first commit stores it.
        """
        with self._locked(tenant, id) as session:
            attempts = _ATTEMPTS
            while True:
                if fresh := session.is_stale:
                    session.reload()
                before = session.snapshot
                try:
                    if not create:
                        before.require_stored()
                    result = change(session)
                    # A commit proves that the snapshot was current. Without one, ask.
                    if fresh or session.snapshot is not before or is_current(before):
                        return result
                except CtxdError as error:
                    attempts -= 1
                    lost = error.reason == "CONFLICT" or not (fresh or is_current(session.snapshot))
                    if not lost or not attempts:
                        raise
                session.is_stale = True

    def key(self, tenant: str, id: str) -> int:
        """A conversation's key, without loading its history."""
        with self.database.reading() as connection:
            return _existing(connection, tenant, id)

    def erased(self, tenant: str, id: str) -> Erased:
        """What must not enter a conversation, without loading its history."""
        with self.database.reading() as connection:
            key = stored.find(connection, tenant, id)
            data = stored.read_properties(connection, key).get("erased") if key else None
            own = msgpack.decode(data, type=Erased) if data else Erased()
            return own.with_needles(tenant_needles(connection, tenant))

    def fork(
        self, tenant: str, id: str, new_id: str, request_id: str = "", revision: int = 0
    ) -> None:
        """The fork shares the history, plan, pins and references, and goes its own way.

        With a `revision`, it starts from the history and the plan of that one.
        """
        with self.database.writing() as connection:
            source = _existing(connection, tenant, id)
            if target := stored.find(connection, tenant, new_id):
                if request_id and stored.has_request(connection, target, request_id, 0):
                    return
                problem = f'There is a conversation "{new_id}" already. Choose another id.'
                raise AlreadyExists("CONVERSATION_EXISTS", problem)
            target = stored.create(connection, tenant, new_id, self.clock())
            for table in _FORKED:
                stored.copy_rows(connection, table, source, target)
            newest = stored.newest_revision(connection, target)
            chosen = stored.revisions_after(connection, target, revision - 1, 1) if revision else ()
            number, state = newest.revision + 1, newest.state
            if chosen:
                state = _resumed(connection, target, chosen[0].state, number)
            forked = stored.Revision(number, Event.CREATED, self.clock(), state)
            stored.add_revision(connection, target, forked._replace(request_id=request_id))
            for owner in self.owners:
                owner.copy(connection, source, target)
        self._changed(tenant, new_id)

    def delete(self, tenant: str, id: str, *, reclaim: bool = True) -> bool:
        """Whether there was one. A caller that deletes many reclaims the space once, itself."""
        with self._locked(tenant, id) as session:
            with self.database.writing() as connection:
                key = stored.find(connection, tenant, id)
                if not key:
                    return False
                for owner in self.owners:
                    owner.before_delete(connection, key)
                used = nodes.content_ids(connection, key)
                stored.remove(connection, key)
                nodes.remove_unused(connection, used)
            session.reload()
        if reclaim:
            self.database.reclaim()
        return True

    def listed(
        self, tenant: str, after: str, limit: int, ids: Sequence[str] | None = None
    ) -> list[Listing]:
        with self.database.reading() as connection:
            page = stored.listed(connection, tenant, after, limit, ids)
        return [
            Listing(
                each.id,
                each.newest.revision,
                (state := msgpack.decode(each.newest.state, type=State)).length,
                each.created,
                each.newest.created,
                msgpack.decode(each.last_turn, type=Turn) if each.last_turn else Turn(),
                state.plan > state.turn,
            )
            for each in page
        ]

    @contextmanager
    def _locked(self, tenant: str, id: str) -> Iterator[Session]:
        with self._lock:
            session = self._alive.get((tenant, id))
            if not session:
                configuration = partial(self.configurations.get, tenant)
                session = Session(Snapshot(self.database, tenant, id, configuration, self.clock))
                self._alive[tenant, id] = session
        with session.lock:
            revision = session.snapshot.revision
            try:
                yield session
            finally:
                with self._lock:
                    self._recent.keep(session)
                if session.snapshot.revision != revision:
                    self._changed(tenant, id)

    def _changed(self, tenant: str, id: str) -> None:
        for listener in self.listeners:
            listener(tenant, id)


def _store_if_new(session: Session) -> None:
    if not (snapshot := session.snapshot).key:
        session.commit(Transition(Event.CREATED, snapshot, snapshot))


def _resumed(connection: "Connection", key: int, data: bytes, revision: int) -> bytes:
    """An earlier state, with its plan stored as the newest. An erasure may have dropped it."""
    state, headers = msgpack.decode(data, type=State), plans.headers(connection, key)
    if state.plan not in [header.id for header in headers]:
        state = replace(state, plan=0)
    elif state.plan != headers[0].id:
        header, run = plans.read(connection, key, state.plan)
        plans.add(connection, key, header._replace(id=revision), run.data, None)
        state = replace(state, plan=revision)
    return msgpack.encode(state)


def _existing(connection: "Connection", tenant: str, id: str) -> int:
    key = stored.find(connection, tenant, id)
    if not key:
        raise NotFound.conversation(id)
    return key
