"""Lets streams that poll hear at once of a change made through this daemon."""

import asyncio
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from ctxd.rpc.core import Core


class Wakeups:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._listeners: dict[asyncio.Event, Hashable] = {}

    def wake(self, topic: Hashable) -> None:
        """From any thread."""
        if self._listeners:
            self._core.loop.call_soon_threadsafe(self._set, topic)

    @contextmanager
    def listening(self, topic: Hashable) -> Iterator[asyncio.Event]:
        event = asyncio.Event()
        self._listeners[event] = topic
        try:
            yield event
        finally:
            del self._listeners[event]

    async def wait(self, event: asyncio.Event, timeout: float) -> None:
        waiting = asyncio.ensure_future(event.wait())
        try:
            await self._core.until_stopping(waiting, timeout)
        finally:
            waiting.cancel()
        event.clear()

    def _set(self, topic: Hashable) -> None:
        for event, heard in self._listeners.items():
            if heard == topic:
                event.set()
