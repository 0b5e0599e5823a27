"""grpc.health.v1. The daemon as a whole is healthy when its database is."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from typing import Any

import grpc
from grpc_health.v1 import health_pb2 as pb
from grpc_health.v1 import health_pb2_grpc

from ctxd.errors import CtxdError
from ctxd.rpc.core import Core

# However many callers ask, the database is asked at most this often.
_PROBE_SECONDS = 0.5
_PATIENCE_SECONDS = 5
_NEED_NO_DATABASE = {
    f"ctxd.v1.{name}Service" for name in ("Daemon", "Model", "Token", "Truncation")
}

Status = pb.HealthCheckResponse


class Health(health_pb2_grpc.HealthServicer):
    def __init__(self, core: Core, services: Collection[str]) -> None:
        self._core, self._services = core, {"", *services}
        self._probe: asyncio.Future[bool] | None = None
        self._probed_at = 0.0

    async def Check(self, request: pb.HealthCheckRequest, context: Any) -> Status:
        if request.service not in self._services:
            # `context.abort` would keep a stranger's request in memory.
            context.set_code(grpc.StatusCode.NOT_FOUND)
            context.set_details("There is no such service.")
        return await self._status(request.service)

    async def List(self, request: Any, context: Any) -> Any:
        statuses = {service: await self._status(service) for service in self._services}
        return pb.HealthListResponse(statuses=statuses)  # type: ignore[attr-defined]

    async def Watch(self, request: pb.HealthCheckRequest, context: Any) -> AsyncIterator[Status]:
        last = None
        while True:
            stopping = self._core.stopping.is_set()
            if (status := await self._status(request.service)) != last:
                yield (last := status)
            if stopping:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._core.stopping.wait(), _PROBE_SECONDS)

    async def _status(self, service: str) -> Status:
        if service not in self._services:
            return Status(status=Status.SERVICE_UNKNOWN)
        if self._core.stopping.is_set():
            return Status(status=Status.NOT_SERVING)
        is_up = service in _NEED_NO_DATABASE or await self._database_is_up()
        return Status(status=Status.SERVING if is_up else Status.NOT_SERVING)

    async def _database_is_up(self) -> bool:
        now = self._core.loop.time()
        if not self._probe or (self._probe.done() and now - self._probed_at >= _PROBE_SECONDS):
            # Not on a worker: a daemon that is merely busy is healthy.
            self._probe, self._probed_at = self._core.loop.run_in_executor(None, self._ask), now
        probe = self._probe
        await asyncio.wait([probe], timeout=_PATIENCE_SECONDS)
        return probe.done() and probe.result()

    def _ask(self) -> bool:
        try:
            self._core.engine.database.probe()
        except CtxdError:
            return False
        return True
