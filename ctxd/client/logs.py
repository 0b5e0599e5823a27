"""Saved conversations: request files, and the logs of coding agents."""

from typing import Unpack

from ctxd.client.bodies import MoreOptions, dialect_number, fit_options
from ctxd.client.calls import Call, call, streaming, unary
from ctxd.messages.jsonio import well_formed
from ctxd.v1 import log_pb2 as pb


class LogCalls:
    @unary
    def read_log(
        self,
        data: bytes,
        name: str = "",
        model: str | None = None,
        dialect: str | None = None,
        *,
        count_only: bool = False,
    ) -> Call[pb.ReadLogResponse]:
        """A file's conversation as one request, or with `count_only` its tokens."""
        file = _log_file(data, name, model, dialect)
        return call(pb.ReadLogRequest(file=file, count_only=count_only), pb.ReadLogResponse)

    @streaming
    def replay_log(
        self,
        data: bytes,
        name: str = "",
        model: str | None = None,
        dialect: str | None = None,
        *,
        window: int | None = None,
        max_output: int | None = None,
        **more: Unpack[MoreOptions],
    ) -> Call[pb.ReplayLogResponse]:
        """What ctxd would have done to a file's conversation. The last event has the `result`."""
        request = pb.ReplayLogRequest(
            file=_log_file(data, name, model, dialect),
            options=fit_options(data, window, max_output, more),
        )
        return call(request, pb.ReplayLogResponse)


def _log_file(data: bytes, name: str, model: str | None, dialect: str | None) -> pb.LogFile:
    return pb.LogFile(
        name=well_formed(name), data=data, model=model or "", dialect=dialect_number(dialect)
    )
