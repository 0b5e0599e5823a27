"""DaemonService."""

import os
from pathlib import Path

from ctxd import __version__, limits
from ctxd.build import is_replaced
from ctxd.caller import Caller
from ctxd.errors import InvalidArgument
from ctxd.rpc.arguments import checked_id
from ctxd.rpc.core import Core
from ctxd.rpc.router import service_descriptors
from ctxd.v1 import daemon_pb2 as pb


class DaemonService:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._services = sorted(service.full_name for service in service_descriptors())

    async def get_status(
        self, request: pb.GetStatusRequest, caller: Caller
    ) -> pb.GetStatusResponse:
        if self._core.on_demand and (database := vars(self._core.engine).get("database")):
            # Clients ask this before an upload, which they could not send again to the next daemon.
            database.backend.check_in_place()
        return pb.GetStatusResponse(
            version=__version__,
            pid=os.getpid() if caller.local else 0,
            uptime_seconds=self._core.engine.clock() - self._core.started,
            idle_timeout_seconds=self._core.idle_timeout,
            listen_address=self._core.listen_address if caller.local else "",
            services=self._services,
            is_outdated=request.check_code and await self._core.run(self._is_outdated, caller),
            limits=pb.InputLimits(
                max_request_bytes=limits.MAX_REQUEST_BYTES,
                max_json_depth=limits.MAX_JSON_DEPTH,
                max_messages=limits.MAX_MESSAGES,
                max_id_length=limits.MAX_ID_LENGTH,
            ),
        )

    def _is_outdated(self, caller: Caller) -> bool:
        """One that was started on demand gives way by itself."""
        return caller.local and not self._core.on_demand and is_replaced(self._core.started)

    async def stop(self, _: pb.StopRequest, caller: Caller) -> pb.StopResponse:
        caller.require_local("stop the daemon")
        self._core.stopping.set()
        # The caller's next call must not reach this daemon.
        await self._core.draining.wait()
        return pb.StopResponse()

    def check_database(
        self, _: pb.CheckDatabaseRequest, caller: Caller
    ) -> pb.CheckDatabaseResponse:
        caller.require_local("check the database")
        database = self._core.engine.database
        database.probe()
        return pb.CheckDatabaseResponse(kind=database.backend.name, faults=database.faults())

    def back_up(self, request: pb.BackUpRequest, caller: Caller) -> pb.BackUpResponse:
        from ctxd.store.backup import back_up

        caller.require_local("make a backup")
        return pb.BackUpResponse(rows=back_up(self._core.engine.database, _path(request.path)))

    def restore(self, request: pb.RestoreRequest, caller: Caller) -> pb.RestoreResponse:
        from ctxd.store.backup import restore

        caller.require_local("restore a backup")
        rows = restore(self._core.engine.database, _path(request.path), self._core.home.run)
        return pb.RestoreResponse(rows=rows)

    def list_tenants(self, _: pb.ListTenantsRequest, caller: Caller) -> pb.ListTenantsResponse:
        from ctxd.store import tenants

        caller.require_local("list tenants")
        with self._core.engine.database.reading() as connection:
            return pb.ListTenantsResponse(
                tenants=[
                    pb.TenantUsage(
                        tenant=name,
                        conversations=tenants.conversation_count(connection, name),
                        stored_mb=tenants.stored_bytes(connection, name) / 2**20,
                    )
                    for name in tenants.names(connection)
                ]
            )

    def erase_tenant(
        self, request: pb.EraseTenantRequest, caller: Caller
    ) -> pb.EraseTenantResponse:
        from ctxd.housekeeping.tenants import erase_tenant

        caller.require_local("erase a tenant")
        erased = erase_tenant(self._core.engine.conversations, checked_id(request.tenant, "tenant"))
        return pb.EraseTenantResponse(conversations=erased)


def _path(path: str) -> Path:
    if "\0" in path or not Path(path).is_absolute():
        raise InvalidArgument("INVALID_PATH", "The path must be absolute, and hold no NUL.")
    return Path(path)
