"""A conversation's condensations as any daemon sees them: leased rows.

Starting or ending one commits a revision, so of two daemons that end the same one, only one does.
Whoever finds that a lease has run out ends that condensation, so a dead runner leaves none stuck.
"""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec import msgpack
from msgspec.structs import replace

from ctxd.condense.values import Answer, Condensation, Content, Phase, RunState
from ctxd.conversations.registry import Conversations
from ctxd.conversations.session import Session
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.transition import CutStatistic, Transition, Write
from ctxd.errors import Aborted, NotFound, Unavailable
from ctxd.fitting.plan import Plan
from ctxd.store import condensations as stored
from ctxd.store import conversations as stored_conversations


def history_changed() -> Aborted:
    problem = "The messages were rewound, erased or forked while being summarised. Condense again."
    return Aborted("HISTORY_CHANGED", problem)


def run_state_of(row: stored.Row) -> RunState:
    content = msgpack.decode(row.content, type=Content) if row.content else Content()
    return RunState(msgpack.decode(row.outline, type=Condensation), content)


def saving(run_state: RunState) -> Write:
    name = run_state.condensation.name
    outline, content = msgpack.encode(run_state.condensation), msgpack.encode(run_state.content)
    return lambda connection, key: stored.write(connection, key, name, outline, content)


def row_of(snapshot: Snapshot, name: str) -> stored.Row:
    with snapshot.database.reading() as connection:
        if row := stored.read(connection, snapshot.key, name):
            return row
    raise not_found()


def commit_end(
    session: Session,
    row: stored.Row,
    ended: RunState,
    writes: Sequence[Write] = (),
    plan: Plan | None = None,
) -> RunState:
    """`plan` is the one that the condensation has made, if it is applied."""
    before = after = session.snapshot
    ended, cut = ended.noting(seconds=max(0.0, before.clock() - row.created)), None
    done = ended.condensation
    if plan:
        after = replace(before, plan=plan)
        cut = CutStatistic(done.kind, done.tokens_before - done.tokens_after, done.summary_tokens)
    writes = [*writes, saving(ended), partial(stored.end, name=row.name)]
    session.commit(Transition(Event.CONDENSATION_ENDED, before, after, done, cut, writes=writes))
    return ended


def end_if_running(
    session: Session, name: str, ending: Callable[[stored.Row], RunState]
) -> RunState:
    row = row_of(session.snapshot, name)
    if row.lease == stored.REVOKED:
        return commit_end(session, row, run_state_of(row).stopped(history_changed()))
    return run_state_of(row) if row.lease is None else ending(row)


def cancel(session: Session, name: str, why: Aborted) -> RunState:
    def ending(row: stored.Row) -> RunState:
        return commit_end(session, row, run_state_of(row).stopped(why, Phase.CANCELLED))

    return end_if_running(session, name, ending)


class Leases:
    """One conversation's condensations, whichever daemon runs them. Its methods block."""

    def __init__(self, conversations: Conversations, tenant: str, id: str) -> None:
        self._conversations, self._tenant, self._id = conversations, tenant, id
        self.key = conversations.key(tenant, id)

    def find(self, name: str) -> RunState | None:
        """With no name, the newest."""
        self.sweep()
        with self._conversations.database.reading() as connection:
            row = stored.read(connection, self.key, name)
        return run_state_of(row) if row else None

    def read(self, name: str) -> RunState:
        if run_state := self.find(name):
            return run_state
        raise not_found()

    def sweep(self) -> bool:
        """End the condensations whose lease has run out. Gives whether any still runs."""
        with self._conversations.database.reading() as connection:
            if stored_conversations.find(connection, self._tenant, self._id) != self.key:
                raise NotFound.conversation(self._id)
            leases = stored.leases(connection, self.key)
        lapsed = [name for name, lease in leases.items() if lease < self._conversations.clock()]
        for name in lapsed:
            self._conversations.update(self._tenant, self._id, partial(_interrupt, name=name))
        return len(lapsed) < len(leases)

    def cancel(self, name: str) -> RunState:
        why = Aborted("CANCELLED", "The condensation was cancelled.")
        return self._conversations.update(
            self._tenant, self._id, partial(cancel, name=name, why=why)
        )

    def leave_answer(self, name: str, answer: Answer) -> None:
        prompt = self.read(name).content.prompt
        if prompt and prompt.number == answer.number:
            with self._conversations.database.writing(concurrent=True) as connection:
                stored.leave_answer(connection, self.key, name, msgpack.encode(answer))


def _interrupt(session: Session, name: str) -> RunState:
    def ending(row: stored.Row) -> RunState:
        problem = "The daemon that ran the condensation stopped. Condense again."
        return commit_end(
            session, row, run_state_of(row).stopped(Unavailable("INTERRUPTED", problem))
        )

    return end_if_running(session, name, ending)


def not_found() -> NotFound:
    problem = "The conversation has no such condensation. WatchConversation gives their names."
    return NotFound("CONDENSATION_NOT_FOUND", problem)
