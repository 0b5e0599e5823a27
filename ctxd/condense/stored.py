"""Condensation of a stored conversation, by the daemon that holds its lease."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import msgpack
from msgspec.structs import replace

from ctxd.condense import layers, leases, plans
from ctxd.condense.allowance import Allowance
from ctxd.condense.plans import Shown
from ctxd.condense.subject import Subject
from ctxd.condense.values import Answer, Ask, Condensation, Layer, Phase, RunState
from ctxd.conversations import learning, pins, turns
from ctxd.conversations.registry import Conversations
from ctxd.conversations.session import Session, Write
from ctxd.conversations.state import Event
from ctxd.conversations.target import Target
from ctxd.errors import Aborted
from ctxd.fitting.plan import Plan
from ctxd.fitting.references import history_reference
from ctxd.messages import jsonio
from ctxd.store import condensations as stored
from ctxd.store import statistics

if TYPE_CHECKING:
    from sqlalchemy import Connection


def shown_of(session: Session, target: Target, plan: Plan) -> Shown:
    return Shown(session.viewer(target), plan, turns.goal_of(session, target)[1])


def expected_tokens(session: Session, target: Target, counted: int, epoch: int) -> int:
    """What a turn would report for a count of ctxd's own."""
    learned = learning.learned_for(session, target.model, target.options.endpoint)
    if not learned.calibration.anchored:
        return counted
    return learning.predict(learned, counted, epoch, len(session.history.turns))


def begin(conversations: Conversations, ask: Ask, session: Session) -> "StoredSubject | None":
    """Start a condensation, unless there is one of that name, or no call for an automatic one."""
    with session.database.reading() as connection:
        if stored.read(connection, session.key, ask.name):
            return None
        running = stored.leases(connection, session.key)
        if ask.automatic and stored.has_automatic(connection, session.key, session.state.epoch):
            return None
    if ask.automatic and (
        any(lease > session.clock() for lease in running.values())
        or layers.furthest(session, lambda each: each.ready and each.reach > session.plan.hidden)
    ):
        return None
    subject = StoredSubject(conversations, session, ask)
    for name in () if ask.dry_run or ask.automatic else running:
        why = Aborted("SUPERSEDED", "A newer condensation took its place.")
        leases.cancel(session, name, why)
    subject.commit_start(session)
    return subject


class StoredSubject(Subject):
    def __init__(self, conversations: Conversations, session: Session, ask: Ask) -> None:
        self._conversations, self._session, self.key = conversations, session, session.key
        self._saved: RunState | None = None
        target = session.target()
        settings = target.configuration.settings.condense
        self._lease = settings.lease
        self._allowance = Allowance(session.database, session.clock, session.tenant, settings)
        named, window = ask.before_message, shown_of(session, target, session.plan)
        wanted = None if named is None else pins.message_index(session, named)
        super().__init__(ask, target, window, wanted, self._allowance)
        self.started = self.started.noting(
            tokens_before=expected_tokens(session, target, window.tokens, session.state.epoch),
            reference=history_reference(self.anchor),
        )

    def commit_start(self, session: Session) -> None:
        now, condensation = session.clock(), self.started.condensation
        epoch = session.state.epoch if self.ask.automatic else None
        lease, outline = now + self._lease, msgpack.encode(condensation)
        row = stored.Row(self.ask.name, session.revision + 1, now, lease, epoch, outline)
        writes: list[Write] = [partial(stored.add, key=self.key, row=row)]
        writes += [self._allowance.start_automatic] if self.ask.automatic else []
        session.commit(Event.CONDENSATION_STARTED, detail=condensation, writes=writes)

    def _cached(self, window: Shown) -> Layer | None:
        return layers.furthest(
            self._session, lambda each: each.recipe == self.recipe and each.reach <= self.before
        )

    def keep(self, layer: Layer) -> None:
        with self._conversations.database.writing(concurrent=True) as connection:
            self._renew(connection)
            self._storing(layer, ready=False)(connection)

    def renew(self, run_state: RunState) -> Answer | None:
        with self._conversations.database.writing(concurrent=True) as connection:
            answer = self._renew(connection)
            if run_state is not self._saved:
                leases.saving(self.key, run_state)(connection)
        self._saved = run_state
        return msgpack.decode(answer, type=Answer) if answer else None

    def apply(self, run_state: RunState, layer: Layer | None) -> RunState:
        return self._end(lambda session, row: self._applied(session, row, run_state, layer))

    def end(self, stopped: RunState) -> RunState:
        return self._end(lambda session, row: leases.commit_end(session, row, stopped))

    def _end(self, ending: Callable[[Session, stored.Row], RunState]) -> RunState:
        def change(session: Session) -> RunState:
            if session.key != self.key:
                raise leases.history_changed()
            return leases.end_if_running(session, self.ask.name, partial(ending, session))

        return self._conversations.update(self._session.tenant, self._session.id, change)

    def _applied(
        self, session: Session, row: stored.Row, run_state: RunState, layer: Layer | None
    ) -> RunState:
        history = session.history
        if (
            not plans.resumes_after(history, self.before, self.anchor)
            or history.step_of(self.before) > history.newest_answered
        ):
            return leases.commit_end(session, row, run_state.stopped(leases.history_changed()))
        target, epoch = session.target(), session.state.epoch
        window = shown_of(session, target, session.plan)
        before = expected_tokens(session, target, window.tokens, epoch)
        run_state = run_state.noting(tokens_before=before)
        # Cuts look for a summary only if the settings name a model.
        is_awaited = target.configuration.settings.condense.summarisers and not self.ask.dry_run
        summary = plans.summary_of(layer)
        if summary and not plans.leaves_room(window, summary):
            raise plans.too_large()
        if layer and (self.ask.automatic or (is_awaited and session.plan.hidden >= self.before)):
            tokens = target.counter.tokenizer.count(layer.text)
            run_state = run_state.noting(state=Phase.READY, summary_tokens=tokens)
            # It is counted by the cut that uses it.
            writes = [self._storing(layer, ready=True)]
            ready = run_state.showing(summary=layer.text)
            return leases.commit_end(session, row, ready, writes=writes)
        plan = plans.condensed(window, self.before, summary, self.ask.focus)
        after = expected_tokens(session, target, window.viewer.view(plan).tokens, epoch + 1)
        run_state = plans.with_record(run_state, window.viewer, plan).noting(
            state=Phase.PREVIEWED if self.ask.dry_run else Phase.APPLIED,
            tokens_after=after,
            reference=history_reference(history.ids[plan.hidden - 1]),
        )
        if self.ask.dry_run:
            return leases.commit_end(session, row, run_state)
        return leases.commit_end(
            session,
            row,
            run_state,
            plan=plan,
            undone_by=session.state.plan,
            state=replace(session.state, epoch=epoch + 1),
            writes=[_counting(session, run_state.condensation)],
        )

    def _renew(self, connection: "Connection") -> bytes | None:
        lease = self._conversations.clock() + self._lease
        is_held, answer = stored.renew(connection, self.key, self.ask.name, lease)
        if not is_held:
            raise leases.history_changed()
        return answer

    def _storing(self, layer: Layer, *, ready: bool) -> Write:
        header = stored.SummaryHeader(layer.anchor, self.recipe, layer.before, ready)
        return partial(
            stored.add_summary, key=self.key, header=header, text=jsonio.utf8(layer.text)
        )


def _counting(session: Session, done: Condensation) -> Write:
    saved = done.tokens_before - done.tokens_after
    return lambda to: statistics.record(to, session.tenant, done.kind, saved, done.summary_tokens)
