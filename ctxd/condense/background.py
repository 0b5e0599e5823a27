"""Starts a model on the next cut's summary while the conversation goes on."""

import secrets
from asyncio import AbstractEventLoop

from msgspec import Struct

from ctxd.condense import plans
from ctxd.condense.runs import Runs
from ctxd.condense.triggers import limits_for
from ctxd.condense.values import Ask
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Target
from ctxd.fitting.choice.worth import RECENT_STEPS
from ctxd.fitting.outcome import Outcome
from ctxd.settings.condense import BUILT_IN

# A background summary of less than this share of the window is not worth a request.
_WORTH_A_REQUEST = 0.1


class _Asked(Struct):
    """The epoch in which a summary was last asked for, so that its other turns do not ask."""

    epoch: int | None = None


class BackgroundSummaries:
    def __init__(self, runs: Runs, loop: AbstractEventLoop) -> None:
        self.runs, self._loop = runs, loop

    def after_turn(self, snapshot: Snapshot, target: Target, outcome: Outcome) -> None:
        settings, epoch = target.configuration.settings.condense, snapshot.state.epoch
        if settings.summariser == BUILT_IN or not (settings.background and outcome.budget.enforced):
            return
        asked = snapshot.memo(_Asked, _Asked)
        if asked.epoch != epoch and (before := _to_summarise_ahead(snapshot, target, outcome)):
            asked.epoch = epoch
            index = before + len(target.frame.leading)
            ask = Ask(secrets.token_hex(12), before_message=index, automatic=True)
            start = self.runs.start_in_background
            self._loop.call_soon_threadsafe(start, snapshot.tenant, snapshot.id, ask)


def _to_summarise_ahead(snapshot: Snapshot, target: Target, outcome: Outcome) -> int:
    """If a cut is near, the entry up to which it can use a summary. Otherwise zero."""
    history, plan = snapshot.history, snapshot.plan
    share = target.configuration.settings.condense.background_at / 100
    limits = limits_for(target, len(history), outcome.tokens)
    first, shown = plan.first_shown(history), plans.messages_shown(history, plan)
    wanted = history.starts[max(0, history.newest_step + 1 - RECENT_STEPS)]
    if limits.messages and shown >= share * limits.messages:
        wanted = min(wanted, len(history) + limits.messages - shown - limits.keep_messages)
    elif outcome.tokens < share * min(
        outcome.budget.tokens, limits.tokens or outcome.budget.tokens
    ):
        return 0
    before = plans.boundary(history, wanted)
    covered = plans.tokens_of(snapshot.viewer(), first, before, plan)
    return before if before - first > 1 and covered >= _WORTH_A_REQUEST * outcome.tokens else 0
