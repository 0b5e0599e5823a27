"""The processes for whose sake an on-demand daemon stays up."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct


class Owner(Struct, frozen=True):
    base_url: str
    # Zero for a base URL that has no owner: it is wanted until it is revoked.
    pid: int
    # It tells the process from a later one with the same id.
    started: float

    @classmethod
    def of(cls, base_url: str, pid: int) -> "Owner":
        return cls(base_url, pid, _start_of(pid) or 0 if pid else 0)

    @staticmethod
    def alive_among(owners: Sequence["Owner"]) -> tuple["Owner", ...]:
        starts = {pid: _start_of(pid) for pid in {each.pid for each in owners} if pid}
        return tuple(each for each in owners if each._began_at(starts.get(each.pid)))

    def _began_at(self, start: float | None) -> bool:
        return not self.pid or (start is not None and abs(start - self.started) < 2)


def _start_of(pid: int) -> float | None:
    """In seconds since the machine started, which setting its clock does not change."""
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return process.create_time() - psutil.boot_time()
    return None
