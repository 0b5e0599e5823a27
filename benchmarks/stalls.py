"""One caller's small calls, while another process keeps the daemon busy with a huge one."""

import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from string import ascii_lowercase

from benchmarks.harness import Row, elapsed_ms, fresh_daemon, percentile
from ctxd import Client

_CLAUDE = "claude-sonnet-4-5"
_Span = tuple[float, float]


def unseen_text(size: int, seed: int) -> str:
    """Lines of made-up words, more of them than the tokenizer remembers."""
    rng = random.Random(seed)
    words = ["".join(rng.choices(ascii_lowercase, k=rng.randrange(2, 10))) for _ in range(80_000)]
    words += ["the", "of", "and", "→", "return", "value"] * 50_000
    return "".join(" ".join(rng.choices(words, k=12)) + ".\n" for _ in range(size // 60))[:size]


def _timed(work: Callable[[], object]) -> _Span:
    began = time.time()
    work()
    return began, time.time()


def _idle() -> _Span:
    return _timed(lambda: time.sleep(1))


def _count_text() -> _Span:
    text = unseen_text(30_000_000, 1)
    with Client() as ctx:
        return _timed(lambda: ctx.count_text(text, _CLAUDE))


def _count_request(messages: int) -> _Span:
    text, step = unseen_text(30_000_000, messages + 2), 30_000_000 // messages
    history = [
        {"role": ("user", "assistant")[n % 2], "content": text[n * step : (n + 1) * step]}
        for n in range(messages)
    ]
    with Client() as ctx:
        return _timed(lambda: ctx.count({"model": _CLAUDE, "messages": history}))


def _grep() -> _Span:
    text = unseen_text(10_000_000, 2).encode()[:10_000_000]
    with Client() as ctx:
        chat = ctx.conversation("large")
        id = chat.offload(b"".join(text[n:] + text[:n] for n in range(20))).id
        return _timed(lambda: [chat.grep(p, id) for p in ("not there", "the", r"\w+z\.$")])


def _small_calls(ctx: Client) -> Iterator[Callable[[], object]]:
    """Counts of new text, and turns of a short conversation."""
    chat = ctx.conversation("small")
    for number in count():
        text = f"Run the tests of module {number} again, and say what fails."
        body = {"model": _CLAUDE, "messages": [{"role": "user", "content": text}]}
        yield partial(ctx.count_text, f"{text} Be brief.", _CLAUDE)
        yield partial(chat.prepare, body)


def run() -> Iterator[Row]:
    loads: dict[str, Callable[[], _Span]] = {
        "a count of 30 MB of unseen Claude text": _count_text,
        "the same as a request of one message": partial(_count_request, 1),
        "the same as 10,000 messages": partial(_count_request, 10_000),
        "greps of 200 MB": _grep,
    }
    spawn = multiprocessing.get_context("spawn")
    with fresh_daemon() as ctx, ProcessPoolExecutor(1, spawn) as other:
        calls = _small_calls(ctx)

        def beside(load: Callable[[], _Span]) -> list[float]:
            running, timings = other.submit(load), []
            while not running.done():
                timings.append((time.time(), elapsed_ms(next(calls))))
                time.sleep(0.002)
            began, ended = running.result()
            return [ms for at, ms in timings if began <= at <= ended]

        beside(_idle)
        idle = beside(_idle)
        for name, load in loads.items():
            busy = beside(load)
            p99, idle_p99 = percentile(busy, 0.99), percentile(idle, 0.99)
            yield Row(f"small calls beside {name}, p99", p99, "ms", "idle", idle_p99)
            yield Row(f"small calls beside {name}, slowest", max(busy), "ms", "idle", max(idle))
