"""What the proxy needs of the daemon that it runs in."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, ParamSpec, Protocol, TypeVar

from ctxd.caller import Caller
from ctxd.engine.engine import Engine
from ctxd.home import Home

P = ParamSpec("P")
T = TypeVar("T")


class Surroundings(Protocol):
    engine: Engine
    home: Home
    # While it is entered, the daemon is not idle.
    activity: AbstractContextManager[Any]

    def run(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> "asyncio.Future[T]":
        """Run blocking work off the event loop."""

    def admitted(
        self, caller: Caller, *, stream: bool = False, size: int = 0
    ) -> AbstractContextManager[None]:
        """A place among the daemon's calls or streams. Raises if there is none."""

    async def check_storage(self, caller: Caller, size: int) -> None:
        """Raises if the tenant may store no more."""
