"""Counts, fits, prepares turns and learns from the provider. Its methods block.

What needs the store is imported on first use, so that counting never waits for the database.
"""

import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ctxd.caller import Caller
from ctxd.conversations.target import Options, Target, counter_for, model_name
from ctxd.engine.parts import part
from ctxd.engine.results import Counted, Fitted
from ctxd.errors import CannotFit, CtxdError
from ctxd.fitting import stateless
from ctxd.fitting.history import History
from ctxd.fitting.outcome import Outcome
from ctxd.fitting.plan import Plan
from ctxd.fitting.recalling import Offer
from ctxd.messages.request import Request
from ctxd.settings.configuration import Configurations
from ctxd.tokens.breakdown import count_request
from ctxd.tokens.usage import read_usage

if TYPE_CHECKING:
    from ctxd.conversations.advisers import Adviser
    from ctxd.conversations.asks import TurnRequest
    from ctxd.conversations.learning import Recovery, UsageReport
    from ctxd.conversations.registry import Conversations
    from ctxd.conversations.session import Session
    from ctxd.conversations.snapshot import Snapshot
    from ctxd.housekeeping.collection import Quota
    from ctxd.logs.reader import Log
    from ctxd.offload.recall.recaller import Recaller
    from ctxd.replay.run import Replay
    from ctxd.store.database import Database

log = logging.getLogger(__name__)


class Engine:
    def __init__(
        self, configurations: Configurations, database: Path | str, clock: Callable[[], float]
    ) -> None:
        """`database` is an SQLite file or a URL."""
        self.configurations, self.clock, self._location = configurations, clock, database
        # Called after each turn that is stored, under its conversation's lock.
        self.followers: list[Callable[[Snapshot, Target, Outcome], None]] = [self._check_quota]

    def count(self, caller: Caller, request: Request, model: str = "") -> Counted:
        model, frame = model_name(model, request.frame), request.frame
        counter = counter_for(self.configurations.get(caller.tenant), model, frame)
        count = count_request(counter, [entry.message for entry in request.entries()])
        leading = counter.messages([entry.message for entry in frame.leading])
        return Counted(model, counter.tokenizer.name, count, [cost.tokens for cost in leading])

    def fit(
        self,
        caller: Caller,
        request: Request,
        options: Options,
        keep_last: int | None = None,
        drop_fraction: float = 0,
    ) -> Fitted:
        """With no conversation: nothing is stored but a statistic."""
        target = Target(self.configurations.get(caller.tenant), request.frame, options)
        history = History(request.dialect, request.entries(), target.conventions)
        hide_before = stateless.requested_start(history, keep_last, drop_fraction)
        goal = replace(target.goal(target.budget, stored=False), hide_before=hide_before)
        viewer = target.viewer(history)
        hides_on_request = keep_last is not None or drop_fraction
        recalls = target.configuration.settings.fitting.recall and not hides_on_request
        recaller = cache(_new_recaller)

        def offer_for(plan: Plan) -> Offer | None:
            return recaller().answer(viewer, goal, plan) if recalls else None

        outcome = stateless.fit(viewer, goal, target.budget, target.model, offer_for)
        if outcome.changes:
            self.note_saving(caller, "cut", outcome.tokens_before - outcome.tokens)
        return Fitted(outcome, request, target.lone_outlook(outcome, history))

    def prepare(self, caller: Caller, id: str, request: "TurnRequest") -> Fitted:
        from ctxd.conversations.turns import decide

        def turn(session: "Session") -> Fitted:
            transition = decide(session.snapshot, request, self._advisers, local=caller.local)
            snapshot, outcome, asked = session.snapshot, transition.outcome, transition.asked
            if not request.dry_run:
                snapshot = session.commit(transition)
                for follow in self.followers:
                    follow(snapshot, transition.target, outcome)
            continuable = bool(snapshot.last and snapshot.last.request is asked.request)
            whole, echoes = asked.match.is_whole, asked.match.echoes
            unsent = asked.going_on.unsent(outcome.view) if asked.going_on else None
            return Fitted(
                outcome,
                asked.request,
                transition.outlook,
                whole,
                echoes,
                snapshot.revision,
                continuable,
                unsent,
                transition.state.spending,
            )

        try:
            return self.conversations.update(caller.tenant, id, turn, create=True)
        except CannotFit as refusal:
            if not request.dry_run:
                from ctxd.conversations.refusals import note_refusal

                note_refusal(self.conversations, caller.tenant, id, refusal)
            raise

    def chore(self, snapshot: "Snapshot", target: Target) -> Callable[[], object] | None:
        """Work that makes a later turn quicker, if there is any. It stores nothing."""
        for adviser in self._advisers:
            if chore := adviser.chore(snapshot, target):
                return chore
        return None

    def work_ahead(self, tenant: str, id: str) -> bool:
        """Do one chore of a conversation that is in memory. Whether there was one."""
        with self.conversations.as_held(tenant, id) as snapshot:
            if not (snapshot and snapshot.last and snapshot.last.view):
                return False
            if chore := self.chore(snapshot, snapshot.target()):
                chore()
            return bool(chore)

    def replay(self, caller: Caller, saved: "Log", options: Options) -> "Replay":
        """Its turns are decided as `prepare` decides them, and never committed."""
        from ctxd.conversations.snapshot import Snapshot
        from ctxd.replay.run import Replay

        configuration = partial(self.configurations.get, caller.tenant)
        blank = Snapshot(self.database, caller.tenant, "replay", configuration, self.clock)
        return Replay(saved, options, blank, self._advisers)

    def record_usage(
        self, caller: Caller, id: str, usage: int | bytes, turn: int = 0
    ) -> "UsageReport":
        """`usage` is the input tokens, or the provider's JSON. Turn 0 is the last."""
        from ctxd.conversations.learning import record_usage

        record = partial(record_usage, turn_id=turn, reported=read_usage(usage))
        return self.conversations.apply(caller.tenant, id, record)

    def report_error(
        self, caller: Caller, id: str, text: str, status: int = 0, turn: int = 0
    ) -> "Recovery":
        from ctxd.conversations.learning import report_error
        from ctxd.models.overflow import classify_error

        report = partial(report_error, turn_id=turn, error=classify_error(text, status))
        return self.conversations.apply(caller.tenant, id, report)

    def note_saving(self, caller: Caller, kind: str, tokens: int, summary_tokens: int = 0) -> None:
        """For a call that stores nothing else, and so does not fail with the database."""
        from ctxd.store import statistics

        try:
            with self.database.writing() as connection:
                statistics.record(connection, caller.tenant, kind, tokens, summary_tokens)
        except CtxdError as error:
            log.warning("A statistic was not stored: %s", error.reason)

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()

    def _check_quota(self, snapshot: "Snapshot", target: Target, _: Outcome) -> None:
        self.quota.check_soon(snapshot.tenant, target.configuration.settings.offload)

    @part
    def database(self) -> "Database":
        from ctxd.store.database import Database

        return Database(self._location)

    @part
    def conversations(self) -> "Conversations":
        from ctxd.conversations.registry import Conversations
        from ctxd.engine.features import row_owners

        return Conversations(self.database, self.configurations, self.clock, row_owners())

    @part
    def quota(self) -> "Quota":
        from ctxd.housekeeping.collection import Quota

        return Quota(self.conversations)

    @part
    def _advisers(self) -> "list[Adviser]":
        from ctxd.engine.features import advisers

        return advisers()


def _new_recaller() -> "Recaller":
    from ctxd.offload.recall.recaller import Recaller

    return Recaller()
