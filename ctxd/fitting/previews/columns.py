"""Finds the values that stand out in a column, whatever they mean."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

T = TypeVar("T", bound=Hashable)

# Nothing stands out among fewer values.
FEWEST_ROWS = 12
_RARE_SHARE = 0.02
_FAR = 10


def rare_below(rows: int) -> int:
    """What occurs less often than this among so many rows is rare."""
    return max(min(4, rows // 6), int(rows * _RARE_SHARE))


def rare_values(column: Sequence[T]) -> set[T]:
    """The exceptions, in a column where nearly all rows share a few values."""
    rows, limit = len(column), rare_below(len(column))
    if rows < FEWEST_ROWS or len(set(column[:60])) > 20:
        return set()
    # Comparing is quicker than counting, and many columns have one value.
    if column[0] == column[-1] and column.count(column[0]) == rows:
        return set()
    counts = Counter(column)
    usual = [count for count in counts.values() if count >= limit]
    if rows - sum(usual) > max(limit, rows // 16):
        return set()
    # The end of a range of numbers is only a little rarer than the rest.
    return {value for value, count in counts.items() if count < limit and count * 4 < min(usual)}


def far_values(numbers: Sequence[float]) -> set[float]:
    """The numbers that lie many times the usual spread away from the rest."""
    if len(numbers) < FEWEST_ROWS:
        return set()
    ordered, edge = sorted(numbers), rare_below(len(numbers))
    low, high = ordered[edge], ordered[-edge - 1]
    reach = _FAR * (high - low)
    return {n for n in ordered[:edge] + ordered[-edge:] if not low - reach <= n <= high + reach}
