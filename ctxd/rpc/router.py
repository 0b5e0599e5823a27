"""Takes a call's bytes to its handler and back, whichever protocol carried it."""

import asyncio
import errno
import importlib
import inspect
import logging
import pkgutil
import re
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import aclosing, contextmanager, suppress
from pathlib import PurePath
from typing import Any

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import Message

from ctxd import v1
from ctxd.access import Authenticate
from ctxd.caller import Caller, current_tenant
from ctxd.errors import CtxdError, ResourceExhausted, Unauthenticated
from ctxd.rpc import wire
from ctxd.rpc.admission import MAX_CALLS, Admission
from ctxd.rpc.core import Core
from ctxd.rpc.observer import Headers, Observer
from ctxd.rpc.retirement import retire_if_moved, retire_if_replaced

log = logging.getLogger(__name__)


def service_descriptors() -> list[ServiceDescriptor]:
    names = [module.name for module in pkgutil.iter_modules(v1.__path__)]
    files = [importlib.import_module(f"ctxd.v1.{name}").DESCRIPTOR for name in names]
    return [service for file in files for service in file.services_by_name.values()]


class Router:
    """Every error that leaves it is a `CtxdError`. Names in `headers` are in lower case."""

    def __init__(
        self, core: Core, observer: Observer | None = None, max_calls: int = MAX_CALLS
    ) -> None:
        self.core = core
        self.services = service_descriptors()
        self._observer = observer or Observer()
        self.admission = Admission(core, max_calls)
        self._servicers: dict[ServiceDescriptor, object] = {}
        self._handlers: dict[MethodDescriptor, Callable[..., Any]] = {}
        self._building = {service: threading.Lock() for service in self.services}

    def caller(
        self, method: MethodDescriptor, authenticate: Authenticate, headers: Headers
    ) -> Caller:
        """Call it before reading the request, so that a stranger's is never held in memory."""
        try:
            return authenticate(headers.get("authorization", ""))
        except Unauthenticated as error:
            self._observer.ended(method, "", {}, 0, error.code, error.reason)
            raise

    async def unary(
        self,
        method: MethodDescriptor,
        data: bytes | AsyncIterator[bytes],
        caller: Caller,
        headers: Headers | None = None,
    ) -> bytes:
        size = len(data) if isinstance(data, bytes) else 0
        with self._serving(method, caller, size, headers):
            handler = await self._admitted(method, caller, size)
            if not isinstance(data, bytes):
                reply = await handler(
                    (await self._parsed(method, piece) async for piece in data), caller
                )
            elif inspect.iscoroutinefunction(handler):
                reply = await handler(await self._parsed(method, data), caller)
            else:
                return await _outlasting(
                    self.core.workers.submit(_call, handler, method, data, caller)
                )
            return _serialise(reply)

    async def stream(
        self, method: MethodDescriptor, data: bytes, caller: Caller, headers: Headers | None = None
    ) -> AsyncGenerator[bytes]:
        with self._serving(method, caller, len(data), headers):
            handler = await self._admitted(method, caller, len(data))
            async with aclosing(handler(await self._parsed(method, data), caller)) as replies:
                async for reply in replies:
                    yield _serialise(reply)

    @contextmanager
    def _serving(
        self, method: MethodDescriptor, caller: Caller, size: int, headers: Headers | None
    ) -> Iterator[None]:
        began, code, reason = time.perf_counter(), "CANCELLED", ""
        current_tenant.set(caller.tenant)
        try:
            self.admission.enter(method, caller, size)
            try:
                with self.core.activity:
                    yield
            finally:
                self.admission.leave(method, caller, size)
            code = "OK"
        except Exception as error:
            if isinstance(error, CtxdError):
                own = retire_if_moved(self.core, error) or error
            else:
                own = retire_if_replaced(self.core) or _unexpected(method, error)
            code, reason = own.code, own.reason
            # The error and its frames form a cycle, which would keep the request in memory.
            error.__traceback__ = error.__context__ = None
            raise type(own)(reason, own.message, **own.details) from None
        finally:
            seconds = time.perf_counter() - began
            self._observer.ended(method, caller.tenant, headers or {}, seconds, code, reason)

    async def _parsed(self, method: MethodDescriptor, data: bytes) -> Message:
        if wire.is_large(data):
            return await self.core.run(wire.parse, method.input_type, data)
        return wire.parse(method.input_type, data)

    async def _admitted(
        self, method: MethodDescriptor, caller: Caller, size: int
    ) -> Callable[..., Any]:
        if not caller.local:
            await self.admission.check_storage(method, caller.tenant, size)
        return self._handlers.get(method) or await self.core.run(self._handler, method)

    def _handler(self, method: MethodDescriptor) -> Callable[..., Any]:
        service = method.containing_service
        # A call's first use imports code, which must be of the version that is running.
        if service.name != "DaemonService" and (retired := retire_if_replaced(self.core)):
            raise retired
        with self._building[service]:
            if service not in self._servicers:
                name = PurePath(service.file.name).stem
                module = importlib.import_module(f"ctxd.rpc.services.{name}")
                self._servicers[service] = getattr(module, service.name)(self.core)
        snake_case = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
        self._handlers[method] = getattr(self._servicers[service], snake_case)
        return self._handlers[method]


async def _outlasting(work: Future[bytes]) -> bytes:
    """A thread cannot be stopped, so a call that is given up keeps its place until it has ended."""
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        if not work.cancel():
            with suppress(Exception):
                await asyncio.wrap_future(work)
        raise


def _unexpected(method: MethodDescriptor, error: Exception) -> CtxdError:
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return ResourceExhausted.disk_full()
    # The exception's own text may quote a message. The log's formatter leaves it out too.
    log.error("%s failed with %s", method.name, type(error).__name__, exc_info=error)
    problem = f"ctxd failed with {type(error).__name__}. This is a bug: see its log."
    return CtxdError("INTERNAL", problem)


def _call(
    handler: Callable[..., Any], method: MethodDescriptor, data: bytes, caller: Caller
) -> bytes:
    current_tenant.set(caller.tenant)
    return _serialise(handler(wire.parse(method.input_type, data), caller))


def _serialise(reply: Message) -> bytes:
    return reply.SerializeToString()
