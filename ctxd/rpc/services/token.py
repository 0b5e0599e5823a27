"""TokenService."""

from ctxd.caller import Caller
from ctxd.contract import enum_value
from ctxd.rpc.arguments import optional_id
from ctxd.rpc.core import Core
from ctxd.rpc.counts import count_message
from ctxd.rpc.requests import request_of
from ctxd.tokens.tokenizer import Tokenizer, clear_cache, tokenizer_for
from ctxd.v1 import token_pb2 as pb
from ctxd.v1.report_pb2 import Accuracy


class TokenService:
    def __init__(self, core: Core) -> None:
        self._engine, self._configurations = core.engine, core.engine.configurations

    def count_text(self, request: pb.CountTextRequest, caller: Caller) -> pb.CountTextResponse:
        tokenizer = self._tokenizer(request.model, caller)
        return pb.CountTextResponse(
            tokens=tokenizer.count(request.text),
            accuracy=enum_value(Accuracy, tokenizer.accuracy.name),
            tokenizer=tokenizer.name,
        )

    def count_batch(self, request: pb.CountBatchRequest, caller: Caller) -> pb.CountBatchResponse:
        tokenizer = self._tokenizer(request.model, caller)
        counts = tokenizer.count_many(list(request.texts))
        return pb.CountBatchResponse(
            tokens=sum(counts),
            counts=counts,
            accuracy=enum_value(Accuracy, tokenizer.accuracy.name),
            tokenizer=tokenizer.name,
        )

    def count(self, request: pb.CountRequest, caller: Caller) -> pb.CountResponse:
        body = request_of(request.request)
        counted = self._engine.count(caller, body, request.request.model)
        return count_message(counted, body.dialect)

    def clear_token_cache(
        self, _: pb.ClearTokenCacheRequest, caller: Caller
    ) -> pb.ClearTokenCacheResponse:
        caller.require_local("clear the token cache")
        clear_cache()
        return pb.ClearTokenCacheResponse()

    def _tokenizer(self, model: str, caller: Caller) -> Tokenizer:
        model = optional_id(model, "model")
        return tokenizer_for(model, self._configurations.get(caller.tenant).tokenizer_source(model))
