"""Takes a call's bytes to its handler and back, whichever protocol carried it."""

import asyncio
import importlib
import inspect
import logging
import pkgutil
import re
import threading
import traceback
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from pathlib import PurePath
from typing import Any

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from ctxd import v1
from ctxd.caller import Caller
from ctxd.errors import CtxdError, InvalidArgument, ResourceExhausted, Unavailable
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.rpc.core import Core

log = logging.getLogger(__name__)


def service_descriptors() -> list[ServiceDescriptor]:
    names = [module.name for module in pkgutil.iter_modules(v1.__path__)]
    files = [importlib.import_module(f"ctxd.v1.{name}").DESCRIPTOR for name in names]
    return [service for file in files for service in file.services_by_name.values()]


class Router:
    """Every error that leaves it is a `CtxdError`."""

    def __init__(self, core: Core) -> None:
        self.core = core
        self.services = service_descriptors()
        self._servicers: dict[ServiceDescriptor, object] = {}
        self._handlers: dict[MethodDescriptor, Callable[..., Any]] = {}
        self._building = {service: threading.Lock() for service in self.services}

    async def unary(
        self, method: MethodDescriptor, data: bytes | AsyncIterator[bytes], caller: Caller
    ) -> bytes:
        with self._serving(method):
            handler = self._handlers.get(method) or await self.core.run(self._handler, method)
            if not isinstance(data, bytes):
                reply = await handler((_parse(method, piece) async for piece in data), caller)
            elif inspect.iscoroutinefunction(handler):
                reply = await handler(_parse(method, data), caller)
            else:
                return await self.core.run(_call, handler, method, data, caller)
            return _serialise(reply)

    async def stream(
        self, method: MethodDescriptor, data: bytes, caller: Caller
    ) -> AsyncGenerator[bytes]:
        with self._serving(method):
            handler = self._handlers.get(method) or await self.core.run(self._handler, method)
            async with aclosing(handler(_parse(method, data), caller)) as replies:
                async for reply in replies:
                    yield _serialise(reply)

    @contextmanager
    def _serving(self, method: MethodDescriptor) -> Iterator[None]:
        with self.core.activity:
            try:
                yield
            except CtxdError:
                raise
            except Exception as error:
                # The exception's own text may quote a message, so only its type and place show.
                place = "".join(traceback.format_tb(error.__traceback__))
                log.error("%s failed with %s\n%s", method.name, type(error).__name__, place)
                problem = f"ctxd failed with {type(error).__name__}. This is a bug: see its log."
                raise CtxdError("INTERNAL", problem) from None

    def _handler(self, method: MethodDescriptor) -> Callable[..., Any]:
        service = method.containing_service
        with self._building[service]:
            if service not in self._servicers:
                name = PurePath(service.file.name).stem
                module = importlib.import_module(f"ctxd.rpc.services.{name}")
                self._servicers[service] = getattr(module, service.name)(self.core)
        snake_case = re.sub(r"(?<!^)(?=[A-Z])", "_", method.name).lower()
        self._handlers[method] = getattr(self._servicers[service], snake_case)
        return self._handlers[method]


async def until_stopping(core: Core, waiting: "asyncio.Future[Any]", timeout: float | None) -> None:
    """Wait for a future or a time-out. Raises `Unavailable` if the daemon stops first."""
    stopping = asyncio.ensure_future(core.stopping.wait())
    try:
        await asyncio.wait([waiting, stopping], timeout=timeout, return_when="FIRST_COMPLETED")
    finally:
        stopping.cancel()
    if core.stopping.is_set():
        raise Unavailable("STOPPING", "The daemon is stopping. Connect again.")


def _call(
    handler: Callable[..., Any], method: MethodDescriptor, data: bytes, caller: Caller
) -> bytes:
    return _serialise(handler(_parse(method, data), caller))


def _parse(method: MethodDescriptor, data: bytes) -> Message:
    if len(data) > MAX_REQUEST_BYTES:
        raise ResourceExhausted.too_large()
    try:
        return GetMessageClass(method.input_type).FromString(data)
    except DecodeError:
        problem = f"The request is not a valid {method.input_type.name}, or is nested too deeply."
        raise InvalidArgument("MALFORMED_REQUEST", problem) from None


def _serialise(reply: Message) -> bytes:
    return reply.SerializeToString()
