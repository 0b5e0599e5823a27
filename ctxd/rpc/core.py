"""The parts of a running daemon that services share.

Each is built and imported on first use, so that counting never waits for the database.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from ctxd.home import Home
from ctxd.rpc.activity import Activity
from ctxd.settings.configuration import Configurations

if TYPE_CHECKING:
    from ctxd.conversations.registry import Conversations
    from ctxd.rpc.web.listener import WebListener
    from ctxd.store.database import Database

P = ParamSpec("P")
T = TypeVar("T")

_WORKERS = 16
_BUILDING = threading.RLock()


class part(Generic[T]):
    """A cached property that is built once even when threads ask together."""

    def __init__(self, build: Callable[[Any], T]) -> None:
        self._build = build

    def __get__(self, core: object, owner: type) -> T:
        name = self._build.__name__
        with _BUILDING:
            if name not in vars(core):
                vars(core)[name] = self._build(core)
        built: T = vars(core)[name]
        return built


class Core:
    # Set once there is a router.
    web: "WebListener"

    def __init__(self, home: Home, idle_timeout: float, database_url: str = "") -> None:
        self.home = home
        self._database_url = database_url
        self.listen_address = ""
        self.idle_timeout = idle_timeout
        self.clock: Callable[[], float] = time.time
        self.started = self.clock()
        self.loop = asyncio.get_running_loop()
        self.activity = Activity()
        # Set when the daemon begins to stop. Streams that have no end of their own end then.
        self.stopping = asyncio.Event()
        # Set once it takes no new calls.
        self.draining = asyncio.Event()
        self.configurations = Configurations(home)
        # Called with the conversations, once those have been built.
        self.extensions: list[Callable[[Conversations], None]] = []
        self.workers = ThreadPoolExecutor(_WORKERS, "ctxd-worker")

    def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> "asyncio.Future[T]":
        """Run blocking work off the event loop."""
        context = copy_context()
        return self.loop.run_in_executor(self.workers, lambda: context.run(work, *args, **kwargs))

    @part
    def database(self) -> "Database":
        from ctxd.store.database import Database

        return Database(self._database_url or self.home.database)

    @part
    def conversations(self) -> "Conversations":
        from ctxd.condense.adviser import CondenseAdviser
        from ctxd.conversations.registry import Conversations
        from ctxd.offload.adviser import OffloadAdviser
        from ctxd.workspace.adviser import FileAdviser

        conversations = Conversations(self.database, self.configurations, self.clock)
        conversations.advisers += [
            OffloadAdviser(conversations),
            FileAdviser(),
            CondenseAdviser(conversations, self.loop, self.activity),
        ]
        for extend in self.extensions:
            extend(conversations)
        return conversations

    def close(self) -> None:
        self.workers.shutdown(cancel_futures=True)
        if "database" in vars(self):
            self.database.close()
