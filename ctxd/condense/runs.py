"""The condensations that this daemon runs. Used on the event loop."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ctxd.condense import stored
from ctxd.condense.run import Run
from ctxd.condense.subject import Subject
from ctxd.condense.values import Ask, Phase
from ctxd.conversations.registry import Conversations
from ctxd.errors import CtxdError, FailedPrecondition

log = logging.getLogger(__name__)

T = TypeVar("T")


class RunName(NamedTuple):
    tenant: str
    # The conversation's key, or zero if nothing is stored.
    key: int
    name: str


class Runs:
    def __init__(
        self,
        conversations: Conversations,
        busy: AbstractContextManager[None],
        listeners: list[Callable[[RunName], None]],
    ) -> None:
        """`listeners` are called whenever a run has a new state."""
        self._conversations, self._busy = conversations, busy
        self._listeners = listeners
        self._runs: dict[RunName, Run] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._starting: dict[asyncio.Task[Any], tuple[str, str]] = {}

    def get(self, name: RunName) -> Run | None:
        return self._runs.get(name)

    async def start(self, tenant: str, id: str, ask: Ask) -> Run | None:
        """None if a condensation of that name was started before."""
        # A caller that hangs up now must not leave a row with no runner.
        return await asyncio.shield(self._spawn(self._start(tenant, id, ask)))

    def start_in_background(self, tenant: str, id: str, ask: Ask) -> None:
        task = self._spawn(self._start_quietly(tenant, id, ask))
        self._starting[task] = tenant, id
        task.add_done_callback(self._starting.pop)

    async def started(self, tenant: str, id: str) -> None:
        """Returns once all that earlier turns asked for has been started or passed over."""
        if tasks := [task for task, owner in self._starting.items() if owner == (tenant, id)]:
            await asyncio.wait(tasks)

    def launch(self, name: RunName, subject: Subject) -> tuple[Run, "asyncio.Task[None]"]:
        run = self._runs[name] = Run(subject, partial(self._changed, name))
        task = self._spawn(run.run())
        task.add_done_callback(lambda _: self._forget(name))
        return run, task

    def poke(self, key: int) -> None:
        for name, run in self._runs.items():
            if name.key == key:
                run.poke()

    async def _start(self, tenant: str, id: str, ask: Ask) -> Run | None:
        begin = partial(stored.begin, self._conversations, ask)
        subject = await asyncio.to_thread(self._conversations.update, tenant, id, begin)
        if not subject:
            return None
        self.poke(subject.key)
        return self.launch(RunName(tenant, subject.key, ask.name), subject)[0]

    async def _start_quietly(self, tenant: str, id: str, ask: Ask) -> None:
        try:
            await self._start(tenant, id, ask)
        except FailedPrecondition:
            pass  # A guard found too little to summarise.
        except CtxdError as error:
            log.warning("A background summary was not started: %s", error.reason)

    def _forget(self, name: RunName) -> None:
        ended = self._runs.pop(name).run_state.condensation
        if ended.automatic and ended.state is Phase.FAILED:
            log.warning("A background summary failed: %s", ended.message)

    def _changed(self, name: RunName) -> None:
        for listener in self._listeners:
            listener(name)

    def _spawn(self, work: Coroutine[None, None, T]) -> "asyncio.Task[T]":
        self._busy.__enter__()
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.remove)
        task.add_done_callback(lambda _: self._busy.__exit__(None, None, None))
        return task
