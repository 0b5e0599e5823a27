"""One gRPC channel to a daemon, blocking or asyncio, and the translation of its errors."""

from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from google.protobuf.descriptor import Descriptor

from ctxd.client.calls import Call
from ctxd.client.paths import PathLike
from ctxd.contract import method_path
from ctxd.errors import (
    Aborted,
    CtxdError,
    DeadlineExceeded,
    FailedPrecondition,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    error_class,
)
from ctxd.home import Endpoint
from ctxd.limits import MAX_REQUEST_BYTES

_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    # A shared subchannel would carry its backoff over to the next channel.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    # A stream from a host that has vanished would never end. Servers refuse more frequent pings.
    ("grpc.keepalive_time_ms", 360_000),
    ("grpc.http2.max_pings_without_data", 0),
)


class Tls(NamedTuple):
    """PEM files. With no `ca`, the usual public roots are trusted."""

    ca: PathLike | None = None
    key: PathLike | None = None
    certificate: PathLike | None = None


class Connection:
    def __init__(self, api: Any, endpoint: Endpoint, tls: Tls | None) -> None:
        """`api` is `grpc` or `grpc.aio`."""
        self.endpoint = endpoint
        self._metadata = _metadata(endpoint.token.strip())
        if tls:
            credentials = grpc.ssl_channel_credentials(*map(_pem, tls))
            self._channel = api.secure_channel(endpoint.address, credentials, _OPTIONS)
        else:
            self._channel = api.insecure_channel(endpoint.address, _OPTIONS)
        self._stubs: dict[object, Any] = {}
        self.is_closed = False

    def start(
        self, call: Call[Any], timeout: float | None, rest: Iterable[bytes] | None = None
    ) -> Any:
        kind = call.request.DESCRIPTOR
        if kind not in self._stubs:
            shape, path = _route(kind)
            self._stubs[kind] = getattr(self._channel, shape)(path)
        data = call.request.SerializeToString()
        if len(data) > MAX_REQUEST_BYTES:
            raise ResourceExhausted.too_large()
        request = data if rest is None else chain([data], rest)
        return self._stubs[kind](request, timeout=timeout, metadata=self._metadata)

    def is_ready(self) -> bool:
        """If not, the next call dials the address, whoever listens there now."""
        # The blocking channel offers its state only through a thread that polls this method.
        state: int = self._channel._channel.check_connectivity_state(False)
        return bool(state == grpc.ChannelConnectivity.READY.value[0])

    def failure(self, error: Any) -> CtxdError:
        if self.is_closed:
            return Aborted("CLIENT_CLOSED", "The client was closed during the call.")
        return _translate(error)

    def close(self) -> Any:
        self.is_closed = True
        return self._channel.close()


def _metadata(token: str) -> tuple[tuple[str, str], ...]:
    if not (token.isascii() and token.isprintable()):
        problem = "The token has a character that no token has. Copy it again."
        raise Unauthenticated("BAD_TOKEN", problem)
    return (("authorization", f"Bearer {token}"),) if token else ()


def _pem(path: PathLike | None) -> bytes | None:
    try:
        return Path(path).read_bytes() if path else None
    except OSError as error:
        problem = f"Cannot read {path}: {error.strerror}. Give a PEM file."
        raise FailedPrecondition("FILE_UNUSABLE", problem) from None


def _translate(error: Any) -> CtxdError:
    from google.rpc import error_details_pb2, status_pb2

    code, info = error.code().name, error_details_pb2.ErrorInfo()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            for detail in status_pb2.Status.FromString(value).details:
                detail.Unpack(info)
    if info.reason:
        failure = error_class(code)(info.reason, error.details())
        failure.details.update(info.metadata)
        return failure
    if code in ("UNAVAILABLE", "CANCELLED"):
        return Unavailable("UNREACHABLE", f"Cannot reach the daemon: {error.details()}")
    if code == "DEADLINE_EXCEEDED":
        return DeadlineExceeded.too_slow()
    if code == "UNIMPLEMENTED":
        problem = "The daemon is older than this client. Upgrade ctxd, and run `ctxd stop`."
        return FailedPrecondition("DAEMON_TOO_OLD", problem)
    return error_class(code)(code, error.details())


@cache
def _route(request: Descriptor) -> tuple[str, str]:
    services = request.file.services_by_name.values()
    method = next(m for service in services for m in service.methods if m.input_type is request)
    sends = "stream" if method.client_streaming else "unary"
    receives = "stream" if method.server_streaming else "unary"
    return f"{sends}_{receives}", method_path(method)
