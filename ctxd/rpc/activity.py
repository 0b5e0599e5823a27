"""Tells how long the daemon has had nothing to do."""

import threading
import time


class Activity:
    """Entered for each call and each piece of background work."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._last_ended = time.monotonic()

    def __enter__(self) -> None:
        with self._lock:
            self._running += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            self._last_ended = time.monotonic()

    def idle_seconds(self) -> float:
        return 0.0 if self._running else time.monotonic() - self._last_ended
