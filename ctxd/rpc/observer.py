"""Hears how each call ended. It is given names and numbers, and never a request."""

import logging
from collections.abc import Mapping

from google.protobuf.descriptor import MethodDescriptor

log = logging.getLogger("ctxd.calls")

Headers = Mapping[str, str]

# The others are answers about the request, and no concern of the operator's.
NOTABLE_CODES = ("DATA_LOSS", "INTERNAL", "RESOURCE_EXHAUSTED", "UNAUTHENTICATED", "UNAVAILABLE")


class Observer:
    def ended(
        self,
        method: MethodDescriptor,
        tenant: str,
        headers: Headers,
        seconds: float,
        code: str,
        reason: str,
    ) -> None:
        """`code` is the name of a gRPC status, and `reason` is empty unless ctxd gave one."""
        level = logging.WARNING if code in NOTABLE_CODES else logging.DEBUG
        if log.isEnabledFor(level):
            fields = {"rpc": method.name, "tenant": tenant, "code": code, "reason": reason}
            extra = {"fields": fields | {"ms": round(seconds * 1000, 2)}}
            log.log(level, "%s: %s", method.name, reason or code, extra=extra)

    def close(self) -> None:
        """Send what is waiting to be sent."""
