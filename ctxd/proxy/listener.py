"""Listens while there are base URLs, on a port that outlasts the daemon.

The server is imported only then, so a daemon that is never asked pays nothing for it.
"""

import asyncio
import logging
import random
import socket
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ctxd.caller import Caller
from ctxd.errors import FailedPrecondition
from ctxd.home import write_atomically
from ctxd.proxy.owners import Owner
from ctxd.proxy.surroundings import Surroundings

if TYPE_CHECKING:
    from ctxd.proxy.base_urls import BaseUrl, BaseUrls, Binding
    from ctxd.proxy.site import Site

log = logging.getLogger(__name__)

_HOST = "127.0.0.1"
# Below the ports that systems give to outgoing connections, so that it is free after a restart.
_PORTS = range(20_000, 32_000)
_TRIED_PORTS = 50
_MOST_OWNERS = 1000
_POLL_SECONDS = 1


class _Kept(msgspec.Struct, frozen=True):
    """What the home remembers. The base URLs themselves are in the database."""

    port: int = 0
    owners: tuple[Owner, ...] = ()


class ProxyListener:
    def __init__(self, daemon: Surroundings, file: Path, port: int, drain_seconds: float) -> None:
        """With a `port`, it always listens there."""
        self._daemon, self._file, self._fixed_port = daemon, file, port
        self._drain_seconds = drain_seconds
        self._changing = asyncio.Lock()
        self._kept = _Kept()
        self._site: Site | None = None
        self._socket: socket.socket | None = None
        self._is_serving = False
        self._resuming: asyncio.Task[None] | None = None
        self._waiting_for_owners: asyncio.Task[None] | None = None

    @property
    def address(self) -> str:
        """Empty while it does not listen."""
        return f"http://{_HOST}:{self._socket.getsockname()[1]}" if self._socket else ""

    def resume(self) -> None:
        """Take the last daemon's port at once. Connections queue there until the server is up."""
        with suppress(OSError, ValueError):
            self._kept = msgspec.json.decode(self._file.read_bytes(), type=_Kept)
        if self._fixed_port:
            self._socket = _bound([self._fixed_port])
        elif self._kept.port:
            try:
                self._socket = _bound([self._kept.port])
            except FailedPrecondition:
                log.error("The proxy's port %s is taken: its URLs do not work", self._kept.port)
        if self._socket:
            self._resuming = asyncio.create_task(self._serve_when_possible())
            self._wait_for_owners()

    async def base_urls(self) -> "BaseUrls":
        async with self._changing:
            return (await self._built()).base_urls

    async def create(self, caller: Caller, binding: "Binding", owner_pid: int) -> "BaseUrl":
        async with self._changing:
            site = await self._built()
            base_url = await self._daemon.run(site.base_urls.create, caller, binding)
            await self._serve()
            new = await self._daemon.run(Owner.of, base_url.id, owner_pid)
            await self._keep([*(each for each in self._kept.owners if each != new), new])
            self._wait_for_owners()
            return base_url

    async def revoke(self, caller: Caller, id_or_url: str) -> bool:
        async with self._changing:
            site = await self._built()
            id = await self._daemon.run(site.base_urls.revoke, caller, id_or_url)
            if not (self._fixed_port or await self._daemon.run(site.base_urls.exist)):
                await site.stop_listening()
                self._socket, self._is_serving = None, False
            await self._keep([each for each in self._kept.owners if each.base_url != id])
            return bool(id)

    async def close(self) -> None:
        for task in filter(None, (self._resuming, self._waiting_for_owners)):
            task.cancel()
        if self._site:
            await self._site.close()

    async def _built(self) -> "Site":
        def build() -> "Site":
            from ctxd.proxy.site import Site

            return Site(self._daemon, self._drain_seconds)

        if not self._site:
            site = await self._daemon.run(build)
            await site.start()
            self._site = site
        return self._site

    async def _serve(self) -> None:
        if not self._is_serving:
            ports = [self._kept.port, *random.sample(_PORTS, _TRIED_PORTS)]
            self._socket = self._socket or _bound(list(filter(None, ports)))
            await (await self._built()).listen(self._socket)
            self._is_serving = True

    async def _serve_when_possible(self) -> None:
        """The database may be away when the daemon starts."""
        while self._socket and not self._is_serving:
            try:
                async with self._changing:
                    await self._serve()
            except Exception as error:
                log.warning("The proxy cannot start yet", exc_info=error)
                await asyncio.sleep(_POLL_SECONDS)

    async def _keep(self, owners: list[Owner]) -> None:
        alive = await self._daemon.run(lambda: Owner.alive_among(owners[-_MOST_OWNERS:]))
        kept = _Kept(self._socket.getsockname()[1], alive) if self._socket else _Kept()
        if kept != self._kept:
            await self._daemon.run(write_atomically, self._file, msgspec.json.encode(kept))
            self._kept = kept

    def _wait_for_owners(self) -> None:
        async def wait() -> None:
            with self._daemon.activity:
                while True:
                    owners = self._kept.owners
                    alive = await self._daemon.run(Owner.alive_among, owners)
                    if not alive and owners is self._kept.owners:
                        return
                    await asyncio.sleep(_POLL_SECONDS)

        if not self._waiting_for_owners or self._waiting_for_owners.done():
            self._waiting_for_owners = asyncio.create_task(wait())


def _bound(ports: list[int]) -> socket.socket:
    """On the first that is free."""
    for port in ports:
        with suppress(OSError):
            return socket.create_server((_HOST, port))
    problem = f"The proxy cannot listen on port {ports[0]}: it is in use, or reserved."
    raise FailedPrecondition("CANNOT_LISTEN", problem)
