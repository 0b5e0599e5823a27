"""What every benchmark shares. A benchmark is a module with `run() -> Iterator[Row]`."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ctxd import Client

# Recorded conversations and counts, which are not part of the project.
SHARED = Path(__file__).resolve().parents[2] / "shared"


class Row(NamedTuple):
    name: str
    value: float
    unit: str
    # The peer or the floor that was measured in the same run, in the same unit.
    peer: str = ""
    peer_value: float | None = None


class Missing(Exception):
    """The benchmark needs something that this machine lacks."""


def shared(path: str) -> Path:
    if not (SHARED / path).exists():
        raise Missing(f"needs ../shared/{path}")
    return SHARED / path


def load_judge() -> Any:
    sys.path.append(str(shared("tools")))
    import judge

    return judge


def conversations(dialect: str = "*") -> Iterator[tuple[str, dict[str, Any]]]:
    for path in sorted(shared("data/conversations").glob(f"{dialect}/*.json")):
        if not path.name.endswith(".usage.json"):
            yield f"{path.parent.name}/{path.stem}", json.loads(path.read_bytes())


def comparable_bodies() -> list[dict[str, Any]]:
    """The well-formed conversations, with one model for all, so that all count alike."""
    return [b | {"model": "gpt-4o"} for name, b in conversations() if not name.startswith("messy")]


@contextmanager
def fresh_daemon(settings: str = "") -> Iterator[Client]:
    """A client of a new daemon, whose home is in CTXD_HOME meanwhile."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "settings.toml").write_text(settings)
        os.environ["CTXD_HOME"] = home
        with Client(home=home) as client:
            try:
                yield client
            finally:
                client.stop()


def elapsed_ms(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - started)


def median_ms(work: Callable[[], object], repeats: int = 50) -> float:
    return statistics.median(elapsed_ms(work) for _ in range(repeats))


def percentile(values: list[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(share * len(values)))]
