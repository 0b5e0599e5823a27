"""Condensation of a stored conversation, by the daemon that holds its lease."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from msgspec import msgpack

from ctxd.condense import layers, leases, plans
from ctxd.condense.allowance import Allowance
from ctxd.condense.plans import Shown
from ctxd.condense.subject import Subject
from ctxd.condense.values import Answer, Ask, Layer, Phase, RunState
from ctxd.conversations import learning, pins
from ctxd.conversations.goals import goal_of
from ctxd.conversations.registry import Conversations
from ctxd.conversations.session import Session
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.target import Target
from ctxd.conversations.transition import Transition, Write
from ctxd.errors import Aborted
from ctxd.fitting.plan import Plan
from ctxd.fitting.references import history_reference
from ctxd.messages import jsonio
from ctxd.store import condensations as stored

if TYPE_CHECKING:
    from sqlalchemy import Connection


def shown_of(snapshot: Snapshot, target: Target, plan: Plan) -> Shown:
    return Shown(snapshot.viewer(target), plan, goal_of(snapshot, target)[1])


def expected_tokens(snapshot: Snapshot, target: Target, counted: int, epoch: int) -> int:
    """What a turn would report for a count of ctxd's own."""
    learned = learning.learned_for(snapshot, target.model, target.options.endpoint)
    if not learned.calibration.anchored:
        return counted
    return learning.predict(learned, counted, epoch, len(snapshot.history.turns))


def begin(conversations: Conversations, ask: Ask, session: Session) -> "StoredSubject | None":
    """Start a condensation, unless there is one of that name, or no call for an automatic one."""
    snapshot = session.snapshot
    with snapshot.database.reading() as connection:
        if stored.read(connection, snapshot.key, ask.name):
            return None
        running = stored.leases(connection, snapshot.key)
        if ask.automatic and stored.has_automatic(connection, snapshot.key, snapshot.state.epoch):
            return None
    if ask.automatic and (
        any(lease > snapshot.clock() for lease in running.values())
        or layers.furthest(snapshot, lambda each: each.ready and each.reach > snapshot.plan.hidden)
    ):
        return None
    subject = StoredSubject(conversations, snapshot, ask)
    for name in () if ask.dry_run or ask.automatic else running:
        why = Aborted("SUPERSEDED", "A newer condensation took its place.")
        leases.cancel(session, name, why)
    session.commit(subject.start(session.snapshot))
    return subject


class StoredSubject(Subject):
    def __init__(self, conversations: Conversations, snapshot: Snapshot, ask: Ask) -> None:
        self._conversations, self._snapshot, self.key = conversations, snapshot, snapshot.key
        self._saved: RunState | None = None
        target = snapshot.target()
        settings = target.configuration.settings.condense
        self._lease = settings.lease
        self._allowance = Allowance(snapshot.database, snapshot.clock, snapshot.tenant, settings)
        named, shown = ask.before_message, shown_of(snapshot, target, snapshot.plan)
        wanted = None if named is None else pins.message_index(snapshot, named)
        super().__init__(ask, target, shown, wanted, self._allowance, snapshot.needles)
        self.started = self.started.noting(
            tokens_before=expected_tokens(snapshot, target, shown.tokens, snapshot.state.epoch),
            reference=history_reference(self.anchor),
        )

    def start(self, snapshot: Snapshot) -> Transition:
        now, condensation = snapshot.clock(), self.started.condensation
        epoch = snapshot.state.epoch if self.ask.automatic else None
        lease, outline = now + self._lease, msgpack.encode(condensation)
        row = stored.Row(self.ask.name, snapshot.revision + 1, now, lease, epoch, outline)
        writes: list[Write] = [partial(stored.add, row=row)]
        writes += [lambda to, _: self._allowance.start_automatic(to)] * self.ask.automatic
        return Transition(
            Event.CONDENSATION_STARTED, snapshot, snapshot, condensation, writes=writes
        )

    def _cached(self, shown: Shown) -> Layer | None:
        return layers.furthest(
            self._snapshot, lambda each: each.recipe == self.recipe and each.reach <= self.before
        )

    def keep(self, layer: Layer) -> None:
        with self._conversations.database.writing(concurrent=True) as connection:
            self._renew(connection)
            self._storing(layer, ready=False)(connection, self.key)

    def renew(self, run_state: RunState) -> Answer | None:
        with self._conversations.database.writing(concurrent=True) as connection:
            answer = self._renew(connection)
            if run_state is not self._saved:
                leases.saving(run_state)(connection, self.key)
        self._saved = run_state
        return msgpack.decode(answer, type=Answer) if answer else None

    def apply(self, run_state: RunState, layer: Layer | None) -> RunState:
        return self._end(lambda session, row: self._applied(session, row, run_state, layer))

    def end(self, stopped: RunState) -> RunState:
        return self._end(lambda session, row: leases.commit_end(session, row, stopped))

    def _end(self, ending: Callable[[Session, stored.Row], RunState]) -> RunState:
        def change(session: Session) -> RunState:
            if session.snapshot.key != self.key:
                raise leases.history_changed()
            return leases.end_if_running(session, self.ask.name, partial(ending, session))

        return self._conversations.update(self._snapshot.tenant, self._snapshot.id, change)

    def _applied(
        self, session: Session, row: stored.Row, run_state: RunState, layer: Layer | None
    ) -> RunState:
        snapshot, history = session.snapshot, session.snapshot.history
        if (
            not plans.resumes_after(history, self.before, self.anchor)
            or history.step_of(self.before) > history.newest_answered
        ):
            return leases.commit_end(session, row, run_state.stopped(leases.history_changed()))
        target, epoch = snapshot.target(), snapshot.state.epoch
        shown = shown_of(snapshot, target, snapshot.plan)
        before = expected_tokens(snapshot, target, shown.tokens, epoch)
        run_state = run_state.noting(tokens_before=before)
        # Cuts look for a summary only if the settings name a model.
        is_awaited = target.configuration.settings.condense.summarisers and not self.ask.dry_run
        summary = plans.summary_of(layer)
        if summary and not plans.leaves_room(shown, summary):
            raise plans.too_large()
        if layer and (self.ask.automatic or (is_awaited and snapshot.plan.hidden >= self.before)):
            tokens = target.counter.tokenizer.count(layer.text)
            run_state = run_state.noting(state=Phase.READY, summary_tokens=tokens)
            # The statistics count it later, with the cut that uses it.
            writes = [self._storing(layer, ready=True)]
            ready = run_state.showing(summary=layer.text)
            return leases.commit_end(session, row, ready, writes=writes)
        plan = plans.condensed(shown, self.before, summary, self.ask.focus)
        after = expected_tokens(snapshot, target, shown.viewer.view(plan).tokens, epoch + 1)
        run_state = plans.with_record(run_state, shown.viewer, plan).noting(
            state=Phase.PREVIEWED if self.ask.dry_run else Phase.APPLIED,
            tokens_after=after,
            reference=history_reference(history.ids[plan.hidden - 1]),
        )
        if self.ask.dry_run:
            return leases.commit_end(session, row, run_state)
        return leases.commit_end(session, row, run_state, plan=plan)

    def _renew(self, connection: "Connection") -> bytes | None:
        lease = self._conversations.clock() + self._lease
        is_held, answer = stored.renew(connection, self.key, self.ask.name, lease)
        if not is_held:
            raise leases.history_changed()
        return answer

    def _storing(self, layer: Layer, *, ready: bool) -> Write:
        header = stored.SummaryHeader(layer.anchor, self.recipe, layer.before, ready)
        return partial(stored.add_summary, header=header, text=jsonio.utf8(layer.text))
