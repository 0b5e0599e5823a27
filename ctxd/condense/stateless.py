"""Condensation of a request that is not stored."""

import time

from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from ctxd.caching.forecast import Outlook
from ctxd.condense import plans
from ctxd.condense.allowance import Allowance
from ctxd.condense.plans import Shown
from ctxd.condense.subject import Subject
from ctxd.condense.values import Ask, Layer, Phase, RunState
from ctxd.conversations.target import Target
from ctxd.errors import InvalidArgument, NotFound
from ctxd.fitting.history import History
from ctxd.fitting.outcome import Outcome, outcome_of
from ctxd.fitting.plan import Plan
from ctxd.messages.request import Request


class StatelessSubject(Subject):
    """Once it is applied, it has the fitted request and what the next call can build on."""

    outcome: Outcome | None = None

    def __init__(
        self, ask: Ask, request: Request, target: Target, checkpoint: bytes, allowance: Allowance
    ) -> None:
        self._began, self._target, self.checkpoint = time.monotonic(), target, b""
        self.request, self._earlier = request, _decoded(checkpoint)
        history = History(request.dialect, request.entries(), target.conventions)
        goal = target.goal(target.budget, stored=False)
        self._shown = Shown(target.viewer(history), Plan(), goal)
        wanted = ask.before_message
        if isinstance(wanted, str):
            problem = "Only stored messages have ids. Give before_message_index."
            raise InvalidArgument("INVALID_ID", problem, field="before_message_id")
        if wanted is not None:
            wanted += len(history) if wanted < 0 else -len(request.frame.leading)
            if not -len(request.frame.leading) <= wanted < len(history):
                problem = "The request has no message at that index."
                raise NotFound("MESSAGE_NOT_FOUND", problem, field="before_message_index")
        super().__init__(ask, target, self._shown, wanted, allowance)

    def outlook(self, outcome: Outcome) -> Outlook:
        return self._target.lone_outlook(outcome, self._shown.history)

    def _cached(self, shown: Shown) -> Layer | None:
        layer = self._earlier
        is_ours = layer and plans.resumes_after(shown.history, layer.before, layer.anchor)
        return layer if is_ours else None

    def keep(self, layer: Layer) -> None:
        pass

    def renew(self, run_state: RunState) -> None:
        pass

    def apply(self, run_state: RunState, layer: Layer | None) -> RunState:
        viewer, target = self._shown.viewer, self._target
        plan = plans.condensed(self._shown, self.before, plans.summary_of(layer), self.ask.focus)
        outcome = outcome_of(viewer, Plan(), plan, viewer.view(Plan()), target.budget, target.model)
        self.outcome = replace(outcome, changes=[replace(c, reference="") for c in outcome.changes])
        self.checkpoint = msgpack.encode(layer) if layer else b""
        run_state = plans.with_record(run_state, viewer, plan)
        return self.end(run_state.noting(state=Phase.APPLIED, tokens_after=outcome.tokens))

    def end(self, stopped: RunState) -> RunState:
        return stopped.noting(seconds=time.monotonic() - self._began)


def _decoded(checkpoint: bytes) -> Layer | None:
    try:
        return msgpack.decode(checkpoint, type=Layer) if checkpoint else None
    except (DecodeError, UnicodeDecodeError):
        problem = "The checkpoint is not one that ctxd gave. Send it unchanged, or leave it out."
        raise InvalidArgument("MALFORMED_REQUEST", problem) from None
