"""TruncationService."""

from ctxd.caller import Caller
from ctxd.rpc.core import Core
from ctxd.rpc.requests import options_of, request_of, write_fitted, write_full_report
from ctxd.v1 import truncation_pb2 as pb


class TruncationService:
    def __init__(self, core: Core) -> None:
        self._engine = core.engine

    def truncate(self, request: pb.TruncateRequest, caller: Caller) -> pb.TruncateResponse:
        sent, keep_last = (
            request.request,
            request.keep_last if request.HasField("keep_last") else None,
        )
        body, options = request_of(sent), options_of(sent.model, request.options)
        fitted = self._engine.fit(caller, body, options, keep_last, request.drop_fraction)
        reply = pb.TruncateResponse()
        write_fitted(reply.fitted, sent, fitted, accept_splice=request.options.accept_splice)
        write_full_report(reply.report, fitted)
        return reply
