"""DaemonService."""

import os

from ctxd import __version__, limits
from ctxd.caller import Caller
from ctxd.rpc.core import Core
from ctxd.rpc.router import service_descriptors
from ctxd.v1 import daemon_pb2 as pb


class DaemonService:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._services = sorted(service.full_name for service in service_descriptors())

    async def get_status(self, _: pb.GetStatusRequest, caller: Caller) -> pb.GetStatusResponse:
        return pb.GetStatusResponse(
            version=__version__,
            pid=os.getpid() if caller.local else 0,
            uptime_seconds=self._core.clock() - self._core.started,
            idle_timeout_seconds=self._core.idle_timeout,
            services=self._services,
            limits=pb.InputLimits(
                max_request_bytes=limits.MAX_REQUEST_BYTES,
                max_json_depth=limits.MAX_JSON_DEPTH,
                max_messages=limits.MAX_MESSAGES,
                max_id_length=limits.MAX_ID_LENGTH,
            ),
        )

    async def stop(self, _: pb.StopRequest, caller: Caller) -> pb.StopResponse:
        caller.require_local("stop the daemon")
        self._core.stopping.set()
        return pb.StopResponse()
