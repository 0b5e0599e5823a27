"""Works ahead for conversations' next turns, while their hosts wait for a model."""

import asyncio
import logging
from typing import TYPE_CHECKING

from ctxd.caller import current_tenant
from ctxd.errors import CtxdError
from ctxd.rpc.admission import Admission
from ctxd.rpc.core import Core

if TYPE_CHECKING:
    from ctxd.conversations.snapshot import Snapshot
    from ctxd.conversations.target import Target

log = logging.getLogger(__name__)

# The reply goes first, and so does a call that follows it at once.
_QUIET_SECONDS = 0.004
_LONGEST_WAIT = 0.1
_MOST_WAITING = 256


class Chores:
    """No chore begins beside a call, so a busy daemon does none and its turns do that work."""

    def __init__(self, core: Core, admission: Admission) -> None:
        self._core, self._admission = core, admission
        self._waiting: dict[tuple[str, str], None] = {}
        self._task: asyncio.Task[None] | None = None

    def after_turn(self, snapshot: "Snapshot", target: "Target", _: object) -> None:
        name = snapshot.tenant, snapshot.id
        if name not in self._waiting and self._core.engine.chore(snapshot, target):
            self._core.loop.call_soon_threadsafe(self._add, name)

    def _add(self, name: tuple[str, str]) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting[name] = None
        if not self._task or self._task.done():
            self._task = self._core.loop.create_task(self._work())

    async def _work(self) -> None:
        wait = _QUIET_SECONDS
        while self._waiting and not self._core.stopping.is_set():
            if self._admission.quiet_seconds() < _QUIET_SECONDS:
                await asyncio.sleep(wait)
                wait = min(2 * wait, _LONGEST_WAIT)
                continue
            name, wait = next(iter(self._waiting)), _QUIET_SECONDS
            del self._waiting[name]
            if await self._core.run(self._did_one, *name):
                self._waiting[name] = None

    def _did_one(self, tenant: str, id: str) -> bool:
        current_tenant.set(tenant)
        try:
            return self._core.engine.work_ahead(tenant, id)
        except Exception as error:
            # The next turn meets the same fault, and has a caller to tell.
            if not isinstance(error, CtxdError):
                log.error("Working ahead failed with %s", type(error).__name__, exc_info=error)
            return False
