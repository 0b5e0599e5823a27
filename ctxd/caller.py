"""Who is calling."""

from collections.abc import Hashable
from contextvars import ContextVar
from typing import NamedTuple

from ctxd.errors import PermissionDenied

DEFAULT_TENANT = "default"

# For the caches of pure functions, where a quick hit would show what another tenant has sent.
current_tenant = ContextVar("tenant", default=DEFAULT_TENANT)


class Caller(NamedTuple):
    tenant: str = DEFAULT_TENANT
    # Whether the caller is the daemon's own user, on the same machine.
    local: bool = True
    # The id of the access token that it came with.
    access_token: str = ""

    def require_local(self, action: str) -> None:
        """`action` completes "Only a local caller may ..."."""
        if not self.local:
            raise PermissionDenied("LOCAL_ONLY", f"Only a local caller may {action}.")


def tenant_key(*arguments: Hashable) -> tuple[Hashable, ...]:
    return current_tenant.get(), arguments
