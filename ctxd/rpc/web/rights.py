"""What a browser may do.

It is a network caller in the owner's tenant, so it cannot stop the daemon, set an endpoint or make
the daemon open a file. The inspector needs a little more, which it gets for requests that name no
path and no tenant.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from ctxd.access import Authenticate, owner
from ctxd.caller import Caller
from ctxd.errors import Unauthenticated

_OWNER = Caller()
_BROWSER = Caller(local=False)
# These requests are small, and are parsed on the event loop.
_MOST_BYTES = 4096

_AS_OWNER: dict[str, Callable[[Any], bool]] = {
    "GetFileStates": lambda request: not (request.workspace or request.paths),
    "WatchFiles": lambda request: not request.workspace,
    "UpdateSizePolicy": lambda request: not request.scope.tenant,
}


def browser(token: str) -> Authenticate:
    check = owner(token)

    def authenticate(header: str) -> Caller:
        try:
            check(header)
        except Unauthenticated:
            problem = "The token is missing or out of date. Run `ctxd ui`, and open its link."
            raise Unauthenticated("BAD_TOKEN", problem) from None
        return _BROWSER

    return authenticate


def caller_for(method: MethodDescriptor, data: bytes) -> Caller:
    """Who a browser's call is made as, once its token has been checked."""
    if (is_harmless := _AS_OWNER.get(method.name)) and len(data) <= _MOST_BYTES:
        with suppress(DecodeError):
            if is_harmless(GetMessageClass(method.input_type).FromString(data)):
                return _OWNER
    # A path that a browser had recorded would be read at the owner's next call.
    if method.containing_service.name == "FileContextService":
        _BROWSER.require_local("track files, or name a path")
    return _BROWSER
