"""Offload, tail and grep over the socket, beside plain files and grep(1)."""

import os
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import psutil

from benchmarks.harness import Row, elapsed_ms, fresh_daemon, median_ms, percentile
from ctxd import Client

_LEVELS = ["info"] * 80 + ["debug"] * 19 + ["error"]


def run() -> Iterator[Row]:
    with fresh_daemon() as ctx, tempfile.TemporaryDirectory() as folder:
        chat, path = ctx.conversation("benchmark"), Path(folder, "output")
        megabyte, serial = _log(10**6), count()

        def unique(size: int) -> bytes:
            return b"%d\n%b" % (next(serial), megabyte[:size])

        def saving(label: str, size: int) -> Row:
            own = median_ms(lambda: chat.offload(unique(size), tool="bash"))
            floor = median_ms(lambda: _write(path, unique(size)))
            return Row(f"offload {label}", own, "ms", "write and fsync", floor)

        def reading(megabytes: int, repeats: int) -> Iterator[Row]:
            _write(path, megabyte * megabytes)
            id = chat.offload(megabyte * megabytes).id
            empty = median_ms(ctx.status)
            tail = median_ms(lambda: chat.tail(id))
            yield Row(f"tail of {megabytes} MB", tail, "ms", "an empty call", empty)

            def searching(lines: str, pattern: str) -> Row:
                command = ["grep", "-ciE", pattern, str(path)]
                own = median_ms(lambda: chat.grep(pattern, id), repeats)
                peer = median_ms(lambda: subprocess.run(command, capture_output=True), repeats)
                return Row(f"grep of {megabytes} MB, {lines} matching", own, "ms", "grep(1)", peer)

            yield searching("no line", "segmentation fault")
            yield searching("1% of lines", "error")
            yield searching("every line", "took [0-9]+ms")

        yield saving("10 KB", 10**4)
        yield saving("1 MB", 10**6)
        yield from reading(1, 30)
        yield from reading(100, 3)

        large = chat.offload(megabyte * 200).id
        yield from _beside(ctx, "a grep of 200 MB", lambda: chat.grep("error", large))
        _write(path, os.urandom(2**20) * 256)
        with path.open("rb") as file:
            yield from _beside(ctx, "an upload of 256 MiB", lambda: chat.offload(file))


def _beside(ctx: Client, name: str, work: Callable[[], object]) -> Iterator[Row]:
    """What the work costs another caller who writes, and the daemon's memory."""
    other, daemon = ctx.conversation("other"), psutil.Process(ctx.status().pid)

    def small() -> object:
        return other.offload(os.urandom(1000).hex())

    alone = percentile([elapsed_ms(small) for _ in range(100)], 0.99)
    before, memory = daemon.memory_info().rss, []
    waits: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(work)
        while not (waits and running.done()):
            waits.append(elapsed_ms(small))
            memory.append(daemon.memory_info().rss)
        running.result()
    yield Row(
        f"p99 of a small offload beside {name}", percentile(waits, 0.99), "ms", "alone", alone
    )
    yield Row(
        f"daemon's memory during {name}", max(memory) / 2**20, "MiB", "before", before / 2**20
    )


def _log(size: int) -> bytes:
    rng = random.Random(0)
    lines = (
        f"2025-03-01T12:{n // 600 % 60:02}:{n // 10 % 60:02} {rng.choice(_LEVELS)} "
        f"src/module_{rng.randrange(500)}.py: request {rng.getrandbits(32):08x} "
        f"took {rng.randrange(900)}ms\n"
        for n in range(size // 60)
    )
    return "".join(lines).encode()[:size]


def _write(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
