"""InspectorService."""

import re

from ctxd.caller import Caller
from ctxd.errors import InvalidArgument
from ctxd.rpc.core import Core
from ctxd.v1 import inspector_pb2 as pb

_ORIGIN = re.compile(r"https?://(\[[0-9a-f:]+\]|[a-z0-9.-]+)(:[0-9]{1,5})?")


class InspectorService:
    def __init__(self, core: Core) -> None:
        self._listener = core.web

    async def open_inspector(
        self, request: pb.OpenInspectorRequest, caller: Caller
    ) -> pb.OpenInspectorResponse:
        caller.require_local("open the inspector")
        if not 0 <= request.port <= 65535:
            raise InvalidArgument("INVALID_PORT", "The port must be from 1 to 65535.")
        origins = [_origin(text) for text in request.allowed_origins]
        address, token = await self._listener.open(request.port, origins)
        url = f"{address}/#token={token}"
        return pb.OpenInspectorResponse(url=url, address=address, token=token)

    async def close_inspector(
        self, _: pb.CloseInspectorRequest, caller: Caller
    ) -> pb.CloseInspectorResponse:
        caller.require_local("close the inspector")
        return pb.CloseInspectorResponse(was_open=await self._listener.close())


def _origin(text: str) -> str:
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        problem = "An origin is a scheme, a host and perhaps a port, as in http://localhost:5173."
        raise InvalidArgument("INVALID_ORIGIN", problem)
    return origin
