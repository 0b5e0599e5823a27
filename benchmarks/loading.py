"""A call on a conversation that the daemon must first read from the store."""

import statistics
from collections.abc import Iterator

from benchmarks.growth import tool_loop
from benchmarks.harness import Row, elapsed_ms, fresh_daemon
from benchmarks.stalls import unseen_text

_BUDGET = 49_600
_ROUNDS = 15


def run() -> Iterator[Row]:
    for messages in (1000, 10_000):
        with fresh_daemon() as ctx:
            chat, cold, warm = ctx.conversation("task"), [], []
            body = tool_loop(unseen_text(1000 * messages, 0))
            chat.prepare(body, budget=_BUDGET)
            for number in range(_ROUNDS):
                # A fork is in the store and not yet in memory.
                describe = chat.fork(f"fork-{number}").describe
                cold.append(elapsed_ms(describe))
                warm.append(elapsed_ms(describe))
        times = statistics.median(cold), statistics.median(warm)
        yield Row(f"load {messages:,} messages", times[0], "ms", "the call once loaded", times[1])
