"""Cuts a big text into slices, and counts slices on several cores."""

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

# In characters: about a millisecond of work.
SLICE = 1 << 15

_pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1), thread_name_prefix="tokenizer")


def slices(text: str, boundary: re.Pattern[str], longest: int) -> Iterator[str]:
    """Parts of about `SLICE` characters, each ending where a match of `boundary` starts.

    A stretch of `longest` characters without a boundary is cut regardless, to bound memory.
    """
    start = 0
    while start < len(text):
        end = min(start + longest, len(text))
        # The search goes in steps because `re` holds the GIL.
        for step in range(start + SLICE, end, SLICE):
            if found := boundary.search(text, step, step + SLICE + 1):
                end = found.start()
                break
        else:
            if end < len(text):
                # Start the next part with the run, so that the cut falls evenly inside it.
                earlier = boundary.finditer(text, start + 1, start + SLICE + 1)
                end = max((found.start() for found in earlier), default=end)
        yield text[start:end]
        start = end


def count_in_parallel(
    texts: list[str], cut: Callable[[str], Iterator[str]], count: Callable[[str], int]
) -> list[int]:
    """Sums `count` over the slices of each text. `count` must release the GIL to gain from it."""
    if sum(map(len, texts)) <= 2 * SLICE:
        return list(map(count, texts))

    def count_batch(batch: list[tuple[int, str]]) -> list[tuple[int, int]]:
        return [(index, count(part)) for index, part in batch]

    totals = [0] * len(texts)
    for counts in _pool.map(count_batch, _batches(texts, cut)):
        for index, tokens in counts:
            totals[index] += tokens
    return totals


def _batches(
    texts: list[str], cut: Callable[[str], Iterator[str]]
) -> Iterator[list[tuple[int, str]]]:
    batch, size = [], 0
    for index, text in enumerate(texts):
        for part in cut(text):
            batch.append((index, part))
            size += len(part)
            if size >= SLICE:
                yield batch
                batch, size = [], 0
    yield batch
