"""Carries calls to the daemon, and brings the daemon back if it has gone.

A call whose connection fails is sent again on a new channel, which is safe because each call that
changes something is idempotent or carries a request id. Streams are not resumed.
"""

import asyncio
import os
import threading
import time
from collections.abc import AsyncGenerator, Generator, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.descriptor import Descriptor

from ctxd.client.calls import Call
from ctxd.client.launch import ensure
from ctxd.contract import method_path
from ctxd.errors import CtxdError, ResourceExhausted, Unavailable, error_class
from ctxd.home import Endpoint, Home
from ctxd.limits import MAX_REQUEST_BYTES

T = TypeVar("T")

_RETRY_DELAYS = (0.0, 0.1, 0.5, 1.0)
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    # A shared subchannel would carry its backoff over to the next channel.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
)


class Tls(NamedTuple):
    """PEM files. With no `ca`, the usual public roots are trusted."""

    ca: str | os.PathLike[str] | None = None
    key: str | os.PathLike[str] | None = None
    certificate: str | os.PathLike[str] | None = None


class Target(NamedTuple):
    """Where the daemon is: at an address, or else in a home, where it is started on demand."""

    address: str
    token: str
    home: Home
    tls: Tls | None
    timeout: float | None

    def find(self) -> Endpoint:
        return Endpoint(self.address, self.token) if self.address else ensure(self.home)


class _Connection:
    def __init__(self, api: Any, target: Target, endpoint: Endpoint) -> None:
        if target.tls:
            files = (Path(path).read_bytes() if path else None for path in target.tls)
            credentials = grpc.ssl_channel_credentials(*files)
            self.channel = api.secure_channel(endpoint.address, credentials, _OPTIONS)
        else:
            self.channel = api.insecure_channel(endpoint.address, _OPTIONS)
        self._metadata = (("authorization", f"Bearer {endpoint.token}"),) if endpoint.token else ()
        self._stubs: dict[object, Any] = {}

    def start(self, call: Call[Any], timeout: float | None) -> Any:
        kind = call.request.DESCRIPTOR
        if kind not in self._stubs:
            shape, path = _route(kind)
            self._stubs[kind] = getattr(self.channel, shape)(path)
        data = call.request.SerializeToString()
        if len(data) > MAX_REQUEST_BYTES:
            raise ResourceExhausted.too_large()
        request = data if call.rest is None else _upload(data, call)
        return self._stubs[kind](request, timeout=timeout, metadata=self._metadata)


class Transport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._connection: _Connection | None = None
        self._lock = threading.Lock()

    def unary(self, call: Call[T]) -> T:
        delays = iter(_RETRY_DELAYS if call.rest is None else ())
        while True:
            connection = self._connect(fresh=call.rest is not None)
            try:
                return call.read(connection.start(call, self._target.timeout))
            except grpc.RpcError as error:
                time.sleep(_delay_or_raise(error, delays))
                self._drop(connection)

    def stream(self, call: Call[T]) -> Generator[T]:
        connection = self._connect(fresh=True)
        try:
            yield from map(call.read, connection.start(call, None))
        except grpc.RpcError as error:
            raise translate(error) from None
        finally:
            connection.channel.close()

    def close(self) -> None:
        if connection := self._connection:
            self._drop(connection)
            connection.channel.close()

    def _connect(self, *, fresh: bool) -> _Connection:
        """A call that cannot be sent twice gets a `fresh` connection, to a daemon that is up."""
        if fresh:
            return _Connection(grpc, self._target, self._target.find())
        with self._lock:
            if not self._connection:
                self._connection = _Connection(grpc, self._target, self._target.find())
            return self._connection

    def _drop(self, connection: _Connection) -> None:
        # It is not closed here: other threads' calls may still be draining on it.
        with self._lock:
            if self._connection is connection:
                self._connection = None


class AsyncTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._connection: _Connection | None = None

    async def unary(self, call: Call[T]) -> T:
        delays = iter(_RETRY_DELAYS if call.rest is None else ())
        while True:
            if call.rest is not None or not self._connection:
                self._connection = await self._connect()
            connection = self._connection
            try:
                return call.read(await connection.start(call, self._target.timeout))
            except grpc.RpcError as error:
                await asyncio.sleep(_delay_or_raise(error, delays))
                if self._connection is connection:
                    self._connection = None

    async def stream(self, call: Call[T]) -> AsyncGenerator[T]:
        connection = await self._connect()
        try:
            async for data in connection.start(call, None):
                yield call.read(data)
        except grpc.RpcError as error:
            raise translate(error) from None
        finally:
            await connection.channel.close()

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.channel.close()

    async def _connect(self) -> _Connection:
        return _Connection(grpc.aio, self._target, await asyncio.to_thread(self._target.find))


def translate(error: Any) -> CtxdError:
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
    if code == "UNIMPLEMENTED":
        problem = "The daemon is older than this client. Upgrade ctxd, and run `ctxd stop`."
        return error_class("FAILED_PRECONDITION")("DAEMON_TOO_OLD", problem)
    return error_class(code)(code, error.details())


def _delay_or_raise(error: grpc.RpcError, delays: Iterator[float]) -> float:
    failure = translate(error)
    delay = next(delays, None)
    if failure.reason != "UNREACHABLE" or delay is None:
        raise failure from None
    return delay


def _upload(first: bytes, call: Call[Any]) -> Iterator[bytes]:
    yield first
    yield from (message.SerializeToString() for message in call.rest or ())


@cache
def _route(request: Descriptor) -> tuple[str, str]:
    services = request.file.services_by_name.values()
    method = next(m for service in services for m in service.methods if m.input_type is request)
    sends = "stream" if method.client_streaming else "unary"
    receives = "stream" if method.server_streaming else "unary"
    return f"{sends}_{receives}", method_path(method)
