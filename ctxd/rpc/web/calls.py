"""Serves the router over Connect and gRPC-Web, in binary or JSON."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, contextmanager
from typing import Any

from connectrpc.code import Code
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.request import RequestContext
from connectrpc.server import ConnectASGIApplication, Endpoint
from google.protobuf import json_format
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message_factory import GetMessageClass
from protobuf.wkt import Any as Packed

from ctxd.caller import Caller
from ctxd.contract import method_path
from ctxd.errors import CtxdError, InvalidArgument, ResourceExhausted
from ctxd.limits import MAX_FRAME_BYTES
from ctxd.messages import jsonio
from ctxd.rpc.admission import Admission
from ctxd.rpc.router import Router
from ctxd.rpc.status import status_of
from ctxd.rpc.web import rights

Context = RequestContext[bytes, bytes]


class Calls(ConnectASGIApplication[None]):
    def __init__(self, router: Router, token: str) -> None:
        self._router, self._authenticate = router, rights.browser(token)
        # The router counts a request only once it is read, so those being read are limited here.
        self._arrivals = Admission(router.core)
        self._arriving: dict[Context, tuple[MethodDescriptor, Caller, int]] = {}
        # A browser cannot stream a request.
        self._methods = {
            method_path(method): method
            for service in router.services
            for method in service.methods
            if not method.client_streaming
        }
        endpoints = {path: self._endpoint(method) for path, method in self._methods.items()}
        super().__init__(
            service=None,
            endpoints=lambda _: endpoints,
            interceptors=[self],
            read_max_bytes=MAX_FRAME_BYTES,
            compressions=[],
            codecs=[_Undecoded("proto"), _Undecoded("json")],
        )

    @property
    def path(self) -> str:
        return "/"

    async def on_start(self, ctx: Context) -> None:
        """Refuses a call on its headers, before its request is read."""
        method = self._methods[f"/{ctx.method.service_name}/{ctx.method.name}"]
        with _translating():
            caller = self._router.caller(method, self._authenticate, dict(ctx.request_headers))
            place = method, caller, _most_bytes(ctx)
            self._arrivals.enter(*place)
            self._arriving[ctx] = place

    async def on_end(self, token: None, ctx: Context, error: Exception | None) -> None:
        self._arrived(ctx)
        # A refusal and its frames form cycles, which would keep the request in memory.
        link: BaseException | None = error if isinstance(error, ConnectError) else None
        while link:
            link.__traceback__, link = None, link.__context__

    def _endpoint(self, method: MethodDescriptor) -> Any:
        router = self._router

        async def unary(sent: bytes, ctx: Context) -> bytes:
            with _translating():
                data = await self._request(method, sent, ctx)
                caller, headers = rights.caller_for(method, data), dict(ctx.request_headers)
                reply = await router.unary(method, data, caller, headers)
                return await self._reply(method, reply, ctx)

        async def stream(sent: bytes, ctx: Context) -> AsyncIterator[bytes]:
            with _translating():
                data = await self._request(method, sent, ctx)
                caller, headers = rights.caller_for(method, data), dict(ctx.request_headers)
                async with aclosing(router.stream(method, data, caller, headers)) as replies:
                    async for reply in replies:
                        yield await self._reply(method, reply, ctx)

        streams = method.server_streaming
        info = MethodInfo(
            name=method.name,
            service_name=method.containing_service.full_name,
            input=bytes,
            output=bytes,
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=StreamType.SERVER_STREAM if streams else StreamType.UNARY,
        )
        return Endpoint.server_stream(info, stream) if streams else Endpoint.unary(info, unary)

    async def _request(self, method: MethodDescriptor, data: bytes, ctx: Context) -> bytes:
        if _is_json(ctx):
            data = await self._router.core.run(_from_json, method, data)
        self._arrived(ctx)
        return data

    def _arrived(self, ctx: Context) -> None:
        if place := self._arriving.pop(ctx, None):
            self._arrivals.leave(*place)

    async def _reply(self, method: MethodDescriptor, data: bytes, ctx: Context) -> bytes:
        return await self._router.core.run(_to_json, method, data) if _is_json(ctx) else data


class _Undecoded:
    """A codec runs on the event loop, so the work is left to the router's threads."""

    def __init__(self, name: str) -> None:
        self._name = name

    def name(self) -> str:
        return self._name

    def encode(self, message: bytes) -> bytes:
        return message

    def decode(self, data: bytes | bytearray, message_class: type[bytes]) -> bytes:
        return bytes(data)


def _most_bytes(ctx: Context) -> int:
    """A body that comes in chunks may be of any size. Browsers always state theirs."""
    if "transfer-encoding" in ctx.request_headers:
        return MAX_FRAME_BYTES
    size = int(ctx.request_headers.get("content-length", "0"))
    if size > MAX_FRAME_BYTES:
        raise ResourceExhausted.too_large()
    return size


def _is_json(ctx: Context) -> bool:
    media_type = ctx.request_headers.get("content-type", "").partition(";")[0]
    return media_type.strip().lower().endswith("json")


def _from_json(method: MethodDescriptor, data: bytes) -> bytes:
    jsonio.check_values(data)
    try:
        return json_format.Parse(data, GetMessageClass(method.input_type)()).SerializeToString()
    except (json_format.ParseError, UnicodeError):
        problem = f"The request is not a valid {method.input_type.name} in JSON."
        raise InvalidArgument("MALFORMED_REQUEST", problem) from None


def _to_json(method: MethodDescriptor, data: bytes) -> bytes:
    reply = GetMessageClass(method.output_type).FromString(data)
    return json_format.MessageToJson(reply, indent=None).encode()


@contextmanager
def _translating() -> Iterator[None]:
    try:
        yield
    except CtxdError as error:
        status = status_of(error)
        details = [Packed(type_url=each.type_url, value=each.value) for each in status.details]
        raise ConnectError(Code[error.code], status.message, details) from None
