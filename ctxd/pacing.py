"""Lets other callers be served beside long work, which Python would not interrupt."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

# From this size on, one pass over some bytes takes milliseconds.
LARGE_BYTES = 4 * 2**20
_BYTES_A_SECOND = 6e9
_STEP = 1 << 18
_FIRST_PAUSE_SECONDS = 0.01
_PAUSE_EVERY_SECONDS = 0.001


def paced(items: Iterable[T]) -> Iterator[T]:
    """For a loop that hashes.

    Hashing lets go of the GIL for too short a time for a waiting thread to take it, and each time
    restarts the timer that would have forced a switch. The other thread can wait until the end.
    """
    due = time.monotonic() + _FIRST_PAUSE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > due:
            time.sleep(1e-5)
            due = time.monotonic() + _PAUSE_EVERY_SECONDS


def give_way(size: int) -> None:
    """Call it between passes over so many bytes. A small call needs the GIL a dozen times, and
    without a pause in which to finish it would wait for another pass each time.
    """
    if size >= LARGE_BYTES:
        time.sleep(size / _BYTES_A_SECOND)


def holds_any(data: bytes, *signs: bytes) -> bool:
    if len(data) < LARGE_BYTES:
        return any(map(data.__contains__, signs))
    starts = range(0, len(data), _STEP)
    return any(data.find(sign, at, at + _STEP + len(sign)) >= 0 for at in starts for sign in signs)
