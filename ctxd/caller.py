"""Who is calling."""

from typing import NamedTuple

from ctxd.errors import PermissionDenied

DEFAULT_TENANT = "default"


class Caller(NamedTuple):
    tenant: str = DEFAULT_TENANT
    # Whether the caller is the daemon's own user, on the same machine.
    local: bool = True

    def require_local(self, action: str) -> None:
        """`action` completes "Only a local caller may ..."."""
        if not self.local:
            raise PermissionDenied("LOCAL_ONLY", f"Only a local caller may {action}.")
