"""Lets other threads run beside a long loop that hashes.

Hashing lets go of the GIL for too short a time for a waiting thread to take it, and each time
restarts the timer that would have forced a switch. The other thread can wait for the whole loop.
"""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.01
_PAUSE_EVERY_SECONDS = 0.001


def paced(items: Iterable[T]) -> Iterator[T]:
    due = time.monotonic() + _FIRST_PAUSE_SECONDS
    for item in items:
        yield item
        if time.monotonic() > due:
            time.sleep(1e-5)
            due = time.monotonic() + _PAUSE_EVERY_SECONDS
