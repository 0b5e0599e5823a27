"""Decides whether a call may begin: the daemon's queue is bounded, and so is each tenant's part.

It is used on the event loop only.
"""

import time
from collections import Counter
from typing import NamedTuple

from google.protobuf.descriptor import MethodDescriptor

from ctxd.caller import Caller
from ctxd.errors import ResourceExhausted
from ctxd.rpc.core import Core

MAX_CALLS = 512
MAX_STREAMS = 2048
MAX_QUEUED_BYTES = 256 * 2**20
# Large requests that fill the queue do not keep out ones below this size.
_SMALL_REQUEST = 2**20
_MEASURE_SECONDS = 10

# A tenant that is over its storage cap can still make every other call, to read and to delete.
STORING = frozenset(
    {
        "AnnounceWrite",
        "Condense",
        "CreateBaseUrl",
        "Fork",
        "Grant",
        "ImportConversation",
        "ImportTaskMetadata",
        "Offload",
        "Pin",
        "Prepare",
        "RecordEdit",
        "RecordFile",
        "ReportFileChange",
        "SendRules",
        "Upload",
    }
)


class Work(NamedTuple):
    """What counts as an RPC, though it comes another way."""

    name: str
    server_streaming: bool = False
    client_streaming: bool = False


class _StorageUse(NamedTuple):
    measured_at: float
    # As measured, plus every request since.
    at_most: int


class Admission:
    def __init__(self, core: Core, max_calls: int = MAX_CALLS) -> None:
        self._core = core
        # These are indexed by whether the calls are streams.
        self._most = (max_calls, MAX_STREAMS)
        self.running = [0, 0]
        self._by_tenant: tuple[Counter[str], Counter[str]] = (Counter(), Counter())
        self._bytes = 0
        self._last_left = 0.0
        self._usage: dict[str, _StorageUse] = {}

    def enter(self, method: MethodDescriptor | Work, caller: Caller, size: int) -> None:
        """Unless it raises, `leave` must follow."""
        stream = method.server_streaming or method.client_streaming
        too_big = size > _SMALL_REQUEST and self._bytes + size > MAX_QUEUED_BYTES
        is_full = too_big or self.running[stream] >= self._most[stream]
        if is_full and not (caller.local and method.name in ("GetStatus", "Stop")):
            raise ResourceExhausted("BUSY", "The daemon's queue is full. Try again shortly.")
        if not caller.local:
            quotas = self._core.engine.configurations.get(caller.tenant).settings.quotas
            cap = quotas.max_streams if stream else quotas.max_calls
            if 0 < cap <= self._by_tenant[stream][caller.tenant]:
                kind = "streams" if stream else "calls"
                problem = f"The tenant has its limit of {cap} {kind} open. Wait for one to end."
                raise ResourceExhausted("TOO_MANY_CALLS", problem, limit=cap)
            self._by_tenant[stream][caller.tenant] += 1
        self.running[stream] += 1
        self._bytes += size

    def leave(self, method: MethodDescriptor | Work, caller: Caller, size: int) -> None:
        stream = method.server_streaming or method.client_streaming
        if not caller.local:
            self._by_tenant[stream][caller.tenant] -= 1
        self.running[stream] -= 1
        self._bytes -= size
        self._last_left = time.monotonic()

    def quiet_seconds(self) -> float:
        """For how long no call has run. Streams do not count, since they mostly wait."""
        return 0.0 if self.running[False] else time.monotonic() - self._last_left

    async def check_storage(self, method: MethodDescriptor | Work, tenant: str, size: int) -> None:
        """Measuring reads all of a tenant's rows, so it is done only if the cap may be near."""
        cap = self._core.engine.configurations.get(tenant).settings.quotas.max_storage_mb << 20
        if not cap or method.name not in STORING:
            return
        usage, now = self._usage.get(tenant), time.monotonic()
        if not usage or usage.at_most >= cap or now - usage.measured_at > _MEASURE_SECONDS:
            usage = _StorageUse(now, await self._core.run(self._measure, tenant))
        # The size of an upload is not known yet.
        added = cap if method.client_streaming else size
        self._usage[tenant] = usage._replace(at_most=usage.at_most + added)
        if usage.at_most >= cap:
            problem = f"The tenant has used its {cap >> 20:,} MiB of storage. Delete conversations."
            raise ResourceExhausted("STORAGE_QUOTA", problem, limit=cap, used=usage.at_most)

    def _measure(self, tenant: str) -> int:
        from ctxd.store.tenants import stored_bytes

        with self._core.engine.database.reading() as connection:
            return stored_bytes(connection, tenant)
