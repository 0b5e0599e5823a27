"""TruncationService."""

from msgspec.structs import replace

from ctxd.caller import Caller
from ctxd.conversations.target import Target
from ctxd.errors import InvalidArgument
from ctxd.fitting import stateless
from ctxd.fitting.history import History
from ctxd.rpc.core import Core
from ctxd.rpc.requests import options_of, request_of, write_fitted, write_report
from ctxd.rpc.statistics import record_if_possible
from ctxd.v1 import truncation_pb2 as pb


class TruncationService:
    def __init__(self, core: Core) -> None:
        self._core = core

    def truncate(self, request: pb.TruncateRequest, caller: Caller) -> pb.TruncateResponse:
        body, options = (
            request_of(request.request),
            options_of(request.request.model, request.options),
        )
        target = Target(self._core.configurations.get(caller.tenant), body.frame, options)
        history = History(body.dialect, body.entries())
        goal = target.goal(target.budget, stored=False)
        goal = replace(goal, hide_before=_hide_before(request, history))
        outcome = stateless.fit(target.viewer(history), goal, target.budget, target.model)
        if outcome.changes:
            saved = outcome.tokens_before - outcome.tokens
            record_if_possible(self._core, caller.tenant, "cut", saved)
        reply, accept_splice = pb.TruncateResponse(), request.options.accept_splice
        write_fitted(reply.fitted, request.request, body, outcome.view, accept_splice=accept_splice)
        write_report(reply.report, outcome)
        return reply


def _hide_before(request: pb.TruncateRequest, history: History) -> int:
    if request.HasField("keep_last"):
        if request.keep_last < 1:
            raise InvalidArgument("INVALID_NUMBER", "keep_last must be at least 1.")
        return stateless.start_of_last(history, request.keep_last)
    if not 0 <= request.drop_fraction <= 1:
        raise InvalidArgument("INVALID_NUMBER", "drop_fraction must be from 0 to 1.")
    return stateless.start_after_dropping(history, request.drop_fraction)
