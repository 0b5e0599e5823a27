"""This package's part in a turn: triggers, and summaries that are written in the background."""

import secrets
from asyncio import AbstractEventLoop
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ctxd.condense import layers, plans
from ctxd.condense.plans import Shown
from ctxd.condense.runs import Runs
from ctxd.condense.stored import expected_tokens, shown_of
from ctxd.condense.triggers import has_triggers, limits_for
from ctxd.condense.values import Ask
from ctxd.conversations.advisers import Advice, Adviser, CutAdvice
from ctxd.conversations.registry import Conversations
from ctxd.conversations.session import Session
from ctxd.conversations.target import Target
from ctxd.errors import CannotFit, FailedPrecondition
from ctxd.fitting.cut import RECENT_STEPS
from ctxd.fitting.outcome import Outcome
from ctxd.fitting.plan import Plan, Summary
from ctxd.settings.condense import BUILT_IN
from ctxd.store import condensations

if TYPE_CHECKING:
    from sqlalchemy import Connection

# A cut chills the prompt cache. So a threshold that what must stay exceeds by itself does not cut
# on every turn, but only when this share of the window can go.
_WORTH_A_CUT = 0.2
# A background summary of less than this share of the window is not worth a request.
_WORTH_A_REQUEST = 0.1
_ASKED_IN_EPOCH = "condense.asked_in_epoch"


class CondenseAdviser(Adviser):
    def __init__(
        self,
        conversations: Conversations,
        loop: AbstractEventLoop,
        busy: AbstractContextManager[None],
    ) -> None:
        self._loop = loop
        self.runs = Runs(conversations, busy)

    def before_turn(self, session: Session, target: Target, plan: Plan) -> Advice | None:
        if not has_triggers(target.configuration.settings.condense) or not target.budget.enforced:
            return None
        window = shown_of(session, target, plan)
        if not (before := _triggered(session, target, window)):
            return None
        ready = _ready(session, target, plan)
        summary = ready if ready and ready.before <= before else None
        try:
            plans.condensed(window, before, summary)
        except (FailedPrecondition, CannotFit):
            return None
        return Advice(hide_before=before)

    def before_cut(self, session: Session, target: Target, plan: Plan) -> CutAdvice | None:
        return CutAdvice(summary=_ready(session, target, plan))

    def after_turn(self, session: Session, target: Target, outcome: Outcome) -> None:
        settings, epoch = target.configuration.settings.condense, session.state.epoch
        if settings.summariser == BUILT_IN or not settings.background:
            return
        if session.cache.get(_ASKED_IN_EPOCH) == epoch or not outcome.budget.enforced:
            return
        if before := _to_summarise_ahead(session, target, outcome):
            session.cache[_ASKED_IN_EPOCH] = epoch
            index = before + len(target.frame.leading)
            ask = Ask(secrets.token_hex(12), before_message=index, automatic=True)
            start = self.runs.start_in_background
            self._loop.call_soon_threadsafe(start, session.tenant, session.id, ask)

    def copy(self, connection: "Connection", source: int, target: int) -> None:
        condensations.copy(connection, source, target)

    def redact(self, connection: "Connection", key: int) -> None:
        condensations.erase(connection, key)


def _ready(session: Session, target: Target, plan: Plan) -> Summary | None:
    """A model's summary that reaches further than the one in the window."""
    if not target.configuration.settings.condense.summarisers:
        return None
    shown = plan.summary.before if plan.summary else 0
    layer = layers.furthest(session, lambda each: each.ready and each.reach > shown)
    summary = plans.summary_of(layer)
    is_usable = summary and plans.leaves_room(shown_of(session, target, plan), summary)
    return summary if is_usable else None


def _triggered(session: Session, target: Target, window: Shown) -> int:
    """The entry before which a trigger hides the steps, or zero."""
    history, settings = window.history, target.configuration.settings.condense
    tokens = expected_tokens(session, target, window.tokens, session.state.epoch)
    limits = limits_for(target, len(history), tokens)
    first = window.plan.first_shown(history)
    if 0 < limits.tokens <= tokens:
        before = plans.boundary(history, len(history) - settings.keep_last)
        freed = plans.tokens_of(window.viewer, first, before, window.plan)
        if before - first > 1 and freed >= _WORTH_A_CUT * window.tokens:
            return before
    if 0 < limits.messages < _messages_shown(session, window.plan):
        before = plans.boundary(history, len(history) - limits.keep_messages)
        return before if before - first > 1 else 0
    return 0


def _to_summarise_ahead(session: Session, target: Target, outcome: Outcome) -> int:
    """If a cut is near, the entry up to which it can use a summary. Otherwise zero."""
    history, plan = session.history, session.plan
    share = target.configuration.settings.condense.background_at / 100
    limits = limits_for(target, len(history), outcome.tokens)
    first, shown = plan.first_shown(history), _messages_shown(session, plan)
    wanted = history.starts[max(0, history.newest_step + 1 - RECENT_STEPS)]
    if limits.messages and shown >= share * limits.messages:
        wanted = min(wanted, len(history) + limits.messages - shown - limits.keep_messages)
    elif outcome.tokens < share * min(
        outcome.budget.tokens, limits.tokens or outcome.budget.tokens
    ):
        return 0
    before = plans.boundary(history, wanted)
    covered = plans.tokens_of(session.viewer(), first, before, plan)
    return before if before - first > 1 and covered >= _WORTH_A_REQUEST * outcome.tokens else 0


def _messages_shown(session: Session, plan: Plan) -> int:
    history = session.history
    return len(history) - plan.first_shown(history) + history.span(0).stop
