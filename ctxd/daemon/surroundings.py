"""Gives the proxy the daemon's threads, and puts it under the same limits as gRPC."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ctxd.caller import Caller
from ctxd.rpc.admission import Work
from ctxd.rpc.router import Router

_PREPARING, _RELAYING = Work("Prepare"), Work("Relay", server_streaming=True)


class ProxySurroundings:
    def __init__(self, router: Router) -> None:
        self.engine, self.home, self.run = router.core.engine, router.core.home, router.core.run
        self.activity: AbstractContextManager[Any] = router.core.activity
        self._admission = router.admission

    @contextmanager
    def admitted(self, caller: Caller, *, stream: bool = False, size: int = 0) -> Iterator[None]:
        work = _RELAYING if stream else _PREPARING
        self._admission.enter(work, caller, size)
        try:
            with self.activity:
                yield
        finally:
            self._admission.leave(work, caller, size)

    async def check_storage(self, caller: Caller, size: int) -> None:
        if not caller.local:
            await self._admission.check_storage(_PREPARING, caller.tenant, size)
