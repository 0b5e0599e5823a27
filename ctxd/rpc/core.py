"""What the services of a running daemon share: the engine, and the event loop around it."""

import asyncio
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar

from ctxd.engine.engine import Engine
from ctxd.engine.parts import part
from ctxd.errors import Unavailable
from ctxd.home import Home
from ctxd.rpc.activity import Activity
from ctxd.settings.configuration import Configurations

if TYPE_CHECKING:
    from ctxd.condense.background import BackgroundSummaries
    from ctxd.condense.runs import RunName
    from ctxd.proxy.listener import ProxyListener

P = ParamSpec("P")
T = TypeVar("T")

_WORKERS = 16


class BrowserListener(Protocol):
    async def open(self, port: int, origins: Iterable[str]) -> tuple[str, str]: ...

    async def close(self) -> bool: ...


class Core:
    # Set once there is a router for them to serve.
    web: BrowserListener
    proxy: "ProxyListener"

    def __init__(
        self, home: Home, idle_timeout: float, database_url: str = "", *, on_demand: bool = False
    ) -> None:
        self.home = home
        # Whether clients started it, and so will start another.
        self.on_demand = on_demand
        self.engine = Engine(Configurations(home), database_url or home.database, time.time)
        self.engine.followers.append(lambda *turn: self.summaries.after_turn(*turn))
        self.listen_address = ""
        self.idle_timeout = idle_timeout
        self.started = self.engine.clock()
        self.loop = asyncio.get_running_loop()
        self.activity = Activity()
        # Set when the daemon begins to stop. Streams that have no end of their own end then.
        self.stopping = asyncio.Event()
        # Set once it takes no new calls.
        self.draining = asyncio.Event()
        # Called whenever a condensation that this daemon runs has a new state.
        self.run_listeners: list[Callable[[RunName], None]] = []
        self.workers = ThreadPoolExecutor(_WORKERS, "ctxd-worker")

    def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> "asyncio.Future[T]":
        """Run blocking work off the event loop."""
        context = copy_context()
        return self.loop.run_in_executor(self.workers, lambda: context.run(work, *args, **kwargs))

    async def until_stopping(self, waiting: "asyncio.Future[Any]", timeout: float | None) -> None:
        """Wait for a future or a time-out. Raises `Unavailable` if the daemon stops first."""
        stopping = asyncio.ensure_future(self.stopping.wait())
        try:
            await asyncio.wait([waiting, stopping], timeout=timeout, return_when="FIRST_COMPLETED")
        finally:
            stopping.cancel()
        if self.stopping.is_set():
            raise Unavailable("STOPPING", "The daemon is stopping. Connect again.")

    @part
    def summaries(self) -> "BackgroundSummaries":
        from ctxd.condense.background import BackgroundSummaries
        from ctxd.condense.runs import Runs

        runs = Runs(self.engine.conversations, self.activity, self.run_listeners)
        return BackgroundSummaries(runs, self.loop)

    def close(self) -> None:
        self.workers.shutdown(cancel_futures=True)
        self.engine.close()
