"""Stateless fitting."""

from typing import Unpack

from ctxd.client.bodies import (
    Body,
    MoreOptions,
    fit_options,
    fitted_of,
    model_request,
    snapshot,
)
from ctxd.client.calls import Call, call, unary
from ctxd.client.fitted import Fitted
from ctxd.errors import InvalidArgument
from ctxd.v1 import truncation_pb2 as pb


class TruncationCalls:
    @unary
    def fit(
        self,
        body: Body,
        window: int | None = None,
        max_output: int | None = None,
        dialect: str | None = None,
        *,
        model: str | None = None,
        drop_fraction: float | None = None,
        keep_last: int | None = None,
        **options: Unpack[MoreOptions],
    ) -> Call[Fitted]:
        """Repair a request and cut as little as will make it fit. Nothing is stored.

        For an agent's loop use `conversation(id).prepare`, which keeps the prompt cache warm and
        lets what was cut be read back.
        """
        if drop_fraction is not None and keep_last is not None:
            raise InvalidArgument("INVALID_NUMBER", "Give drop_fraction or keep_last, not both.")
        body = snapshot(body)
        request = pb.TruncateRequest(
            request=model_request(body, model, dialect),
            options=fit_options(body, window, max_output, options),
        )
        if keep_last is None:
            request.drop_fraction = drop_fraction or 0
        else:
            request.keep_last = keep_last
        return call(request, pb.TruncateResponse).then(lambda reply: fitted_of(body, reply))
