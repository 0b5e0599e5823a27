"""Serves the router over gRPC, with health and reflection."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any, NoReturn

import grpc
from google.protobuf.descriptor import MethodDescriptor
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ctxd.caller import Caller
from ctxd.errors import CtxdError
from ctxd.limits import MAX_FRAME_BYTES
from ctxd.rpc.router import Router
from ctxd.rpc.status import status_of

Context = grpc.aio.ServicerContext[Any, Any]
# Takes the value of the authorization header.
Authenticate = Callable[[str], Caller]

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_FRAME_BYTES),
    ("grpc.max_send_message_length", -1),
    # Otherwise a second daemon silently shares a TCP port.
    ("grpc.so_reuseport", 0),
)


def grpc_server(router: Router, authenticate: Authenticate) -> tuple[grpc.aio.Server, Any]:
    """A server with no port yet, and its health servicer."""
    server = grpc.aio.server(options=_OPTIONS)
    for service in router.services:
        handlers = {m.name: _handler(router, m, authenticate) for m in service.methods}
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service.full_name, handlers)]
        )
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    names = [service.full_name for service in router.services]
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    return server, checker


def _handler(
    router: Router, method: MethodDescriptor, authenticate: Authenticate
) -> "grpc.RpcMethodHandler[Any, Any]":
    def caller(context: Context) -> Caller:
        metadata: Any = context.invocation_metadata() or ()
        return authenticate(dict(metadata).get("authorization", ""))

    async def unary(data: bytes | AsyncIterator[bytes], context: Context) -> bytes:
        try:
            return await router.unary(method, data, caller(context))
        except CtxdError as error:
            await _abort(context, error)

    async def stream(data: bytes, context: Context) -> None:
        try:
            async with aclosing(router.stream(method, data, caller(context))) as replies:
                async for reply in replies:
                    await context.write(reply)
        except CtxdError as error:
            await _abort(context, error)

    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream)
    if method.client_streaming:
        return grpc.stream_unary_rpc_method_handler(unary)
    return grpc.unary_unary_rpc_method_handler(unary)


async def _abort(context: Context, error: CtxdError) -> NoReturn:
    status = status_of(error)
    details = (("grpc-status-details-bin", status.SerializeToString()),)
    await context.abort(grpc.StatusCode[error.code], status.message, details)
