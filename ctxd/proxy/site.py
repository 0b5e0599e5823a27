"""The proxy's HTTP server."""

import socket

from aiohttp import web

from ctxd.access import TokenFile
from ctxd.proxy.base_urls import BaseUrls
from ctxd.proxy.exchange import Exchange
from ctxd.proxy.headers import MAX_HEADER_BYTES
from ctxd.proxy.marks import Marks
from ctxd.proxy.surroundings import Surroundings
from ctxd.proxy.upstreams import Upstreams, tls_context

_BACKLOG = 1024
# A whole history of a usual size is read without a pause.
_READ_BYTES = 2**20


class Site:
    """Building it blocks. Its methods run on the event loop."""

    def __init__(self, daemon: Surroundings, drain_seconds: float) -> None:
        self._daemon, self._marks, self._tls = daemon, Marks(), tls_context()
        self.base_urls = BaseUrls(daemon.engine, TokenFile(daemon.home.tokens))
        application = web.Application()
        application.router.add_route("*", "/{path:(?s:.*)}", self._answer)
        self._runner = web.AppRunner(
            application,
            access_log=None,
            auto_decompress=False,
            handler_cancellation=True,
            max_field_size=MAX_HEADER_BYTES,
            read_bufsize=_READ_BYTES,
            shutdown_timeout=drain_seconds / 2,
        )

    async def start(self) -> None:
        self._upstreams = Upstreams(self._tls)
        await self._runner.setup()

    async def listen(self, bound: socket.socket) -> None:
        await web.SockSite(self._runner, bound, backlog=_BACKLOG).start()

    async def stop_listening(self) -> None:
        """Exchanges that are under way go on."""
        for site in self._runner.sites:
            await site.stop()

    async def close(self) -> None:
        await self._runner.cleanup()
        await self._upstreams.close()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        exchange = Exchange(request, self._daemon, self.base_urls, self._upstreams, self._marks)
        return await exchange.answer()
