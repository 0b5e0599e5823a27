"""Carries calls to the daemon, and brings the daemon back if it has gone.

A call whose connection fails is sent again on a new channel, which is safe because each call that
changes something is idempotent or carries a request id. A stream that has begun is not resumed.
"""

import asyncio
import os
import threading
import time
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from ctxd.client.calls import Call
from ctxd.client.launch import ensure
from ctxd.contract import method_path
from ctxd.errors import Aborted, CtxdError, ResourceExhausted, Unavailable, error_class
from ctxd.home import Endpoint, Home
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.v1.daemon_pb2 import GetStatusRequest

T = TypeVar("T")

_RETRY_DELAYS = (0.0, 0.1, 0.5, 1.0)
# An upload cannot be sent twice, so the daemon is first brought up by a call that can.
_STATUS = Call(GetStatusRequest(), bytes)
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
        self.is_closed = False

    def start(
        self, call: Call[Any], timeout: float | None, rest: Iterable[bytes] | None = None
    ) -> Any:
        kind = call.request.DESCRIPTOR
        if kind not in self._stubs:
            shape, path = _route(kind)
            self._stubs[kind] = getattr(self.channel, shape)(path)
        data = call.request.SerializeToString()
        if len(data) > MAX_REQUEST_BYTES:
            raise ResourceExhausted.too_large()
        request = data if rest is None else chain([data], rest)
        return self._stubs[kind](request, timeout=timeout, metadata=self._metadata)

    def delay_or_raise(self, error: grpc.RpcError, delays: Iterator[float]) -> float:
        if self.is_closed:
            raise Aborted("CLIENT_CLOSED", "The client was closed during the call.") from None
        failure = translate(error)
        delay = next(delays, None)
        if failure.reason != "UNREACHABLE" or delay is None:
            raise failure from None
        return delay

    def close(self) -> Any:
        self.is_closed = True
        return self.channel.close()


class _Upload:
    """gRPC would hide an error of the source. The daemon refuses an upload that ends early."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self._messages = messages
        self._failure: Exception | None = None

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from (message.SerializeToString() for message in self._messages)
        except Exception as error:
            self._failure = error

    def cause(self, error: grpc.RpcError) -> Exception:
        return self._failure or translate(error)


class Transport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._connection: _Connection | None = None
        self._lock = threading.Lock()

    def unary(self, call: Call[T]) -> T:
        if call.rest is not None:
            return self._upload(call, _Upload(call.rest))
        delays = iter(_RETRY_DELAYS)
        while True:
            connection = self._connect()
            try:
                return call.read(connection.start(call, self._target.timeout))
            except grpc.RpcError as error:
                self._recover(connection, error, delays)

    def stream(self, call: Call[T]) -> Generator[T]:
        delays = iter(_RETRY_DELAYS)
        while True:
            connection = self._connect()
            replies = connection.start(call, None)
            try:
                for data in replies:
                    delays = iter(())
                    yield call.read(data)
                return
            except grpc.RpcError as error:
                self._recover(connection, error, delays)
            finally:
                replies.cancel()

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _upload(self, call: Call[T], upload: _Upload) -> T:
        self.unary(_STATUS)
        try:
            return call.read(self._connect().start(call, self._target.timeout, upload))
        except grpc.RpcError as error:
            raise upload.cause(error) from None

    def _connect(self) -> _Connection:
        with self._lock:
            if not self._connection:
                self._connection = _Connection(grpc, self._target, self._target.find())
            return self._connection

    def _recover(self, lost: _Connection, error: grpc.RpcError, delays: Iterator[float]) -> None:
        time.sleep(lost.delay_or_raise(error, delays))
        # It is not closed here: other threads' calls may still be draining on it.
        with self._lock:
            if self._connection is lost:
                self._connection = None


class AsyncTransport:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._connection: _Connection | None = None

    async def unary(self, call: Call[T]) -> T:
        if call.rest is not None:
            return await self._upload(call, _Upload(call.rest))
        delays = iter(_RETRY_DELAYS)
        while True:
            connection = await self._connect()
            try:
                return call.read(await connection.start(call, self._target.timeout))
            except grpc.RpcError as error:
                await self._recover(connection, error, delays)

    async def stream(self, call: Call[T]) -> AsyncGenerator[T]:
        delays = iter(_RETRY_DELAYS)
        while True:
            connection = await self._connect()
            replies = connection.start(call, None)
            try:
                async for data in replies:
                    delays = iter(())
                    yield call.read(data)
                return
            except grpc.RpcError as error:
                await self._recover(connection, error, delays)
            finally:
                replies.cancel()

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _upload(self, call: Call[T], upload: _Upload) -> T:
        await self.unary(_STATUS)
        connection = await self._connect()
        try:
            return call.read(await connection.start(call, self._target.timeout, upload))
        except grpc.RpcError as error:
            raise upload.cause(error) from None

    async def _connect(self) -> _Connection:
        if not self._connection:
            endpoint = await asyncio.to_thread(self._target.find)
            # Calls that arrive together share the first one's channel.
            self._connection = self._connection or _Connection(grpc.aio, self._target, endpoint)
        return self._connection

    async def _recover(
        self, lost: _Connection, error: grpc.RpcError, delays: Iterator[float]
    ) -> None:
        await asyncio.sleep(lost.delay_or_raise(error, delays))
        if self._connection is lost:
            self._connection = None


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


@cache
def _route(request: Descriptor) -> tuple[str, str]:
    services = request.file.services_by_name.values()
    method = next(m for service in services for m in service.methods if m.input_type is request)
    sends = "stream" if method.client_streaming else "unary"
    receives = "stream" if method.server_streaming else "unary"
    return f"{sends}_{receives}", method_path(method)
