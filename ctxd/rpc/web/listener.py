"""Opens and closes the listener for browsers. It needs the extra `ui` only once it opens."""

import asyncio
import importlib
import secrets
import socket
from collections.abc import Iterable
from typing import TYPE_CHECKING

from ctxd.errors import FailedPrecondition
from ctxd.rpc.router import Router

if TYPE_CHECKING:
    from ctxd.rpc.web.site import Site

_HOST = "127.0.0.1"


class WebListener:
    def __init__(self, router: Router) -> None:
        self._router = router
        self._changing = asyncio.Lock()
        self._site: Site | None = None

    async def open(self, port: int, origins: Iterable[str]) -> tuple[str, str]:
        """Returns the address and the token. Port 0 is any."""
        async with self._changing:
            site = self._site = self._site or await self._start(port)
            if port not in (0, site.port):
                problem = f"The inspector is open on port {site.port}. Run `ctxd ui --close` first."
                raise FailedPrecondition("ALREADY_LISTENING", problem)
            site.origins.update(origins)
            return f"http://{_HOST}:{site.port}", site.token

    async def close(self) -> bool:
        """Returns whether it was open."""
        async with self._changing:
            site, self._site = self._site, None
            if site:
                await site.close()
            return site is not None

    async def _start(self, port: int) -> "Site":
        try:
            module = await self._router.core.run(importlib.import_module, "ctxd.rpc.web.site")
        except ModuleNotFoundError as error:
            problem = (
                f"The inspector needs {error.name}. Install ctxd with the extra: ctxd-daemon[ui]."
            )
            raise FailedPrecondition("EXTRA_MISSING", problem) from None
        try:
            bound = socket.create_server((_HOST, port))
        except OSError:
            problem = f"Cannot listen on port {port}: it is in use, or reserved. Choose another."
            raise FailedPrecondition("CANNOT_LISTEN", problem) from None
        site: Site = module.Site(self._router, bound, secrets.token_urlsafe(32))
        return site
