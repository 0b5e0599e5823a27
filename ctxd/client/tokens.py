"""Counting, and the daemon's status."""

from collections.abc import Iterable

from ctxd.client.bodies import Body, model_request
from ctxd.client.calls import Call, call, unary
from ctxd.messages.jsonio import well_formed
from ctxd.v1 import daemon_pb2
from ctxd.v1 import token_pb2 as pb


class TokenCalls:
    @unary
    def count_text(self, text: str, model: str | None = None) -> Call[pb.CountTextResponse]:
        """Count a text with no message framing. With no model, the count is an estimate."""
        request = pb.CountTextRequest(text=well_formed(text), model=model or "")
        return call(request, pb.CountTextResponse)

    @unary
    def count_batch(
        self, texts: Iterable[str], model: str | None = None
    ) -> Call[pb.CountBatchResponse]:
        """Count many texts in one call."""
        request = pb.CountBatchRequest(texts=map(well_formed, texts), model=model or "")
        return call(request, pb.CountBatchResponse)

    @unary
    def count(
        self, body: Body, model: str | None = None, dialect: str | None = None
    ) -> Call[pb.CountResponse]:
        """Count a whole request as its provider does."""
        return call(pb.CountRequest(request=model_request(body, model, dialect)), pb.CountResponse)

    @unary
    def clear_token_cache(self) -> Call[None]:
        """Make the daemon forget the counts that it remembers."""
        return call(pb.ClearTokenCacheRequest(), pb.ClearTokenCacheResponse).then(lambda _: None)


class DaemonCalls:
    @unary
    def status(self, *, check_code: bool = False) -> Call[daemon_pb2.GetStatusResponse]:
        """The daemon's version and limits. With `check_code`, also whether it `is_outdated`."""
        return call(
            daemon_pb2.GetStatusRequest(check_code=check_code), daemon_pb2.GetStatusResponse
        )

    @unary
    def stop(self) -> Call[None]:
        """Ask the daemon to stop once its calls have ended. The next call starts it again."""
        return call(daemon_pb2.StopRequest(), daemon_pb2.StopResponse).then(lambda _: None)
