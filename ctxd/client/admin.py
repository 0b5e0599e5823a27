"""A client with the operator's calls as well. They work for local callers only."""

from collections.abc import Iterable
from pathlib import Path

from ctxd.client.api import Client
from ctxd.client.calls import Call, call, unary
from ctxd.client.paths import PathLike
from ctxd.v1 import daemon_pb2 as pb
from ctxd.v1 import inspector_pb2


class Admin(Client):
    @unary
    def check_database(self) -> Call[pb.CheckDatabaseResponse]:
        """Check the database thoroughly."""
        return call(pb.CheckDatabaseRequest(), pb.CheckDatabaseResponse)

    @unary
    def back_up(self, path: PathLike) -> Call[pb.BackUpResponse]:
        """Write a snapshot of the database to a new file."""
        return call(pb.BackUpRequest(path=str(Path(path).absolute())), pb.BackUpResponse)

    @unary
    def restore(self, path: PathLike) -> Call[pb.RestoreResponse]:
        """Fill an empty database from a backup."""
        return call(pb.RestoreRequest(path=str(Path(path).absolute())), pb.RestoreResponse)

    @unary
    def tenants(self) -> Call[pb.ListTenantsResponse]:
        """The tenants that have anything stored, and how much."""
        return call(pb.ListTenantsRequest(), pb.ListTenantsResponse)

    @unary
    def erase_tenant(self, tenant: str) -> Call[pb.EraseTenantResponse]:
        """Erase all that a tenant has in the database."""
        return call(pb.EraseTenantRequest(tenant=tenant), pb.EraseTenantResponse)

    @unary
    def open_inspector(
        self, port: int = 0, allowed_origins: Iterable[str] = ()
    ) -> Call[inspector_pb2.OpenInspectorResponse]:
        """Start serving browsers on loopback. The reply has the link and its token."""
        request = inspector_pb2.OpenInspectorRequest(port=port, allowed_origins=allowed_origins)
        return call(request, inspector_pb2.OpenInspectorResponse)

    @unary
    def close_inspector(self) -> Call[inspector_pb2.CloseInspectorResponse]:
        """Stop serving browsers."""
        return call(inspector_pb2.CloseInspectorRequest(), inspector_pb2.CloseInspectorResponse)
