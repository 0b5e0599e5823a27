"""Deletes whole conversations, the least recently used first: on request, or to meet a quota."""

import logging
import math
import threading
import time
from typing import NamedTuple

from ctxd.conversations.registry import Conversations
from ctxd.errors import CtxdError
from ctxd.offload.uploads import ABANDONED_AFTER_SECONDS
from ctxd.settings.offload import OffloadSettings
from ctxd.store import artifacts, footprints

log = logging.getLogger(__name__)

_SHORTEST_DELAY = 0.25
# Checking a quota takes at most about one part in this many of the daemon's time.
_IDLE_RATIO = 20


class Footprint(NamedTuple):
    id: str
    used: float
    # The bytes that deleting it frees, if every less recently used conversation goes too.
    size: int


class Collected(NamedTuple):
    # Both have the least recently used first.
    deleted: list[Footprint]
    kept: list[Footprint]


def collect(
    conversations: Conversations,
    tenant: str,
    *,
    unused_seconds: float = math.inf,
    max_bytes: float = math.inf,
    spare_newest: bool = False,
    dry_run: bool = False,
) -> Collected:
    database, now = conversations.database, conversations.clock()
    every = _footprints(conversations, tenant)
    total, result = sum(each.size for each in every), Collected([], [])
    for each in every:
        is_due = total > max_bytes or now - each.used >= unused_seconds
        is_spared = spare_newest and each is every[-1]
        if is_due and not is_spared and (dry_run or _delete_if_idle(conversations, tenant, each)):
            total -= each.size
            result.deleted.append(each)
        else:
            result.kept.append(each)
    if not dry_run and (result.deleted or not spare_newest):
        with database.writing() as connection:
            artifacts.remove_abandoned(connection, now - ABANDONED_AFTER_SECONDS)
        database.reclaim()
    return result


def _delete_if_idle(conversations: Conversations, tenant: str, measured: Footprint) -> bool:
    """A conversation that has been used since it was measured is not deleted."""
    with conversations.database.reading() as connection:
        uses = footprints.last_uses(connection, tenant, measured.id)
    is_idle = [use.time for use in uses] == [measured.used]
    return is_idle and conversations.delete(tenant, measured.id, reclaim=False)


def _footprints(conversations: Conversations, tenant: str) -> list[Footprint]:
    database, found = conversations.database, []
    counted: set[bytes | int] = set()
    with database.reading() as connection:
        uses = footprints.last_uses(connection, tenant)
    for use in uses:
        with database.reading() as connection:
            shared = footprints.shared_bytes(connection, use.key)
            own = footprints.own_bytes(connection, use.key)
        size = own + sum(shared[id] for id in shared.keys() - counted)
        counted.update(shared)
        found.append(Footprint(use.id, use.time, size))
    return found[::-1]


class Quota:
    """Keeps each tenant within its quota, in the background so that no turn waits for it."""

    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self._lock = threading.Lock()
        self._due: set[str] = set()
        self._delay = _SHORTEST_DELAY

    def check_soon(self, tenant: str, settings: OffloadSettings) -> None:
        if not settings.quota_megabytes:
            return
        with self._lock:
            if tenant not in self._due:
                self._due.add(tenant)
                timer = threading.Timer(self._delay, self._check, [tenant])
                timer.daemon = True
                timer.start()

    def _check(self, tenant: str) -> None:
        started = time.thread_time()
        with self._lock:
            self._due.remove(tenant)
        try:
            settings = self._conversations.configurations.get(tenant).settings.offload
            limit = settings.quota_megabytes * 2**20 or math.inf
            done = collect(self._conversations, tenant, max_bytes=limit, spare_newest=True)
            if done.deleted:
                log.info("Deleted %d conversations to meet the quota", len(done.deleted))
        except CtxdError as error:
            log.warning("The quota was not checked: %s", error.reason)
        self._delay = max(_SHORTEST_DELAY, _IDLE_RATIO * (time.thread_time() - started))
