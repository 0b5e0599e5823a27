"""Carries calls to the daemon, and brings the daemon back if it has gone.

A call whose connection fails is sent again on a new channel, which is safe because each call that
changes something is idempotent or carries a request id. A stream that has begun is not resumed.
"""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Generator, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import grpc
from google.protobuf.message import Message

from ctxd.client.calls import Call
from ctxd.client.connection import Connection, Tls
from ctxd.client.launch import ensure
from ctxd.client.sent import SentHistories
from ctxd.errors import CtxdError, Unavailable
from ctxd.home import Endpoint, Home
from ctxd.v1.daemon_pb2 import GetStatusRequest

T = TypeVar("T")

_RETRY_DELAYS = (0.0, 0.1, 0.5, 1.0)
# An upload cannot be sent twice, so the daemon is first brought up by a call that can.
_STATUS = Call(GetStatusRequest(), bytes)
# grpc.aio ends the calls of a channel that is closed as if their tasks had been cancelled.
_ASYNC_ENDINGS = (grpc.RpcError, asyncio.CancelledError)


class Destination(NamedTuple):
    """Where the daemon is: at an address, or else in a home."""

    address: str
    token: str
    home: Home
    tls: Tls | None
    timeout: float | None
    # Whether the home's daemon is started on demand.
    starts: bool = True

    def find(self, timeout: float | None) -> Endpoint:
        if self.address:
            return Endpoint(self.address, self.token)
        if self.starts:
            return ensure(self.home, timeout)
        if endpoint := self.home.running():
            return endpoint
        raise Unavailable("NOT_RUNNING", "The daemon is not running.")

    def trusts(self, connection: Connection) -> bool:
        """A home's loopback port may pass to a stranger, so it is looked up before each dial."""
        if self.address or not connection.endpoint.token:
            return True
        # A channel is still ready for a moment after its daemon's death, and would then redial.
        # The home knows at once.
        return connection.is_ready() and self.home.published() == connection.endpoint


class _Tries:
    """The time and the retries that one call has left."""

    __slots__ = ("_deadline", "delays")

    def __init__(self, timeout: float | None) -> None:
        self._deadline = None if timeout is None else time.monotonic() + timeout
        self.delays = iter(_RETRY_DELAYS)

    def seconds(self) -> float | None:
        return self._deadline and max(self._deadline - time.monotonic(), 0)

    def delay_or_raise(self, failure: CtxdError) -> float:
        delay, seconds = next(self.delays, None), self.seconds()
        if failure.reason != "UNREACHABLE" or delay is None:
            raise failure from None
        if seconds is not None and delay >= seconds:
            raise failure from None
        return delay


class _Upload:
    """gRPC would hide an error of the source. The daemon refuses an upload that ends early."""

    def __init__(self, messages: Iterable[Message]) -> None:
        self._messages = messages
        self.failure: Exception | None = None

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from (message.SerializeToString() for message in self._messages)
        except Exception as error:
            self.failure = error


class Transport:
    def __init__(self, target: Destination) -> None:
        self._target = target
        self._connection: Connection | None = None
        self.sent = SentHistories()
        self._lock = threading.Lock()

    def unary(self, call: Call[T]) -> T:
        tries = _Tries(self._target.timeout)
        if call.rest is None:
            return self._send(call, tries)
        self._send(_STATUS, tries)
        connection, upload = self._connect(tries), _Upload(call.rest)
        try:
            return call.read(connection.start(call, tries.seconds(), upload))
        except grpc.RpcError as error:
            raise upload.failure or connection.failure(error) from None

    def stream(self, call: Call[T]) -> Generator[T]:
        tries = _Tries(None)
        while True:
            connection = self._connect(tries)
            replies = connection.start(call, None)
            try:
                for data in replies:
                    tries.delays = iter(())
                    yield call.read(data)
                return
            except grpc.RpcError as error:
                self._recover(connection, connection.failure(error), tries)
            finally:
                replies.cancel()

    def close(self) -> None:
        with self._lock:
            connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _send(self, call: Call[T], tries: _Tries) -> T:
        while True:
            connection = self._connect(tries)
            try:
                for piece in call.before:
                    connection.start(piece, tries.seconds())
                return call.read(connection.start(call, tries.seconds()))
            except grpc.RpcError as error:
                failure = connection.failure(error)
                if whole := call.instead(failure):
                    call = whole
                else:
                    self._recover(connection, failure, tries)

    def _connect(self, tries: _Tries) -> Connection:
        with self._lock:
            if self._connection and self._target.trusts(self._connection):
                return self._connection
        endpoint = self._target.find(tries.seconds())
        with self._lock:
            # Calls that arrive together share the first one's channel.
            if not self._connection or self._connection.endpoint != endpoint:
                self._connection = Connection(grpc, endpoint, self._target.tls)
            return self._connection

    def _recover(self, lost: Connection, failure: CtxdError, tries: _Tries) -> None:
        # It is not closed here: other threads' calls may still be draining on it.
        with self._lock:
            if failure.reason == "UNREACHABLE" and self._connection is lost:
                self._connection = None
        time.sleep(tries.delay_or_raise(failure))


class AsyncTransport:
    def __init__(self, target: Destination) -> None:
        self._target = target
        self._connection: Connection | None = None
        self.sent = SentHistories()

    async def unary(self, call: Call[T]) -> T:
        tries = _Tries(self._target.timeout)
        if call.rest is None:
            return await self._send(call, tries)
        await self._send(_STATUS, tries)
        connection, upload = await self._connect(tries), _Upload(call.rest)
        try:
            return call.read(await _reply(connection.start(call, tries.seconds(), upload)))
        except _ASYNC_ENDINGS as error:
            failure = _unless_cancelled(connection, error)
            raise upload.failure or failure from None

    async def stream(self, call: Call[T]) -> AsyncGenerator[T]:
        tries = _Tries(None)
        while True:
            connection = await self._connect(tries)
            replies = connection.start(call, None)
            try:
                async for data in replies:
                    tries.delays = iter(())
                    yield call.read(data)
                return
            except _ASYNC_ENDINGS as error:
                await self._recover(connection, _unless_cancelled(connection, error), tries)
            finally:
                replies.cancel()

    async def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def _send(self, call: Call[T], tries: _Tries) -> T:
        while True:
            connection = await self._connect(tries)
            try:
                for piece in call.before:
                    await _reply(connection.start(piece, tries.seconds()))
                return call.read(await _reply(connection.start(call, tries.seconds())))
            except _ASYNC_ENDINGS as error:
                failure = _unless_cancelled(connection, error)
                if whole := call.instead(failure):
                    call = whole
                else:
                    await self._recover(connection, failure, tries)

    async def _connect(self, tries: _Tries) -> Connection:
        if self._connection and self._target.trusts(self._connection):
            return self._connection
        endpoint = await asyncio.to_thread(self._target.find, tries.seconds())
        if not self._connection or self._connection.endpoint != endpoint:
            self._connection = Connection(grpc.aio, endpoint, self._target.tls)
        return self._connection

    async def _recover(self, lost: Connection, failure: CtxdError, tries: _Tries) -> None:
        if failure.reason == "UNREACHABLE" and self._connection is lost:
            self._connection = None
        await asyncio.sleep(tries.delay_or_raise(failure))


async def _reply(rpc: Any) -> Any:
    """grpc.aio would swap a cancellation for one of its own, which anyio's scopes do not catch."""
    try:
        return await asyncio.shield(rpc)
    finally:
        rpc.cancel()


def _unless_cancelled(connection: Connection, error: BaseException) -> CtxdError:
    """The call's failure. A cancellation of the caller's own task goes on as it is."""
    if isinstance(error, asyncio.CancelledError):
        task = asyncio.current_task()
        if not connection.is_closed or (task and task.cancelling()):
            raise error
    return connection.failure(error)
