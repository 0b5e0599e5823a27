"""What a request's input costs, and what it would have cost had ctxd changed nothing.

These are functions of numbers alone, so that a whole replay can be priced with them.
"""

from functools import partial

from msgspec import Struct

from ctxd.models.prices import Prices


class Split(Struct, frozen=True, array_like=True):
    """A request's input tokens, by how they are billed."""

    read: int = 0
    written: int = 0
    plain: int = 0
    # The part of `written` that is kept for the longer lifetime.
    long: int = 0

    @property
    def tokens(self) -> int:
        return self.read + self.written + self.plain

    def resplit(self, read: int, cached: int, tokens: int) -> "Split":
        """Other figures with the same mix of lifetimes. `cached` is what is read or written."""
        read = max(0, min(read, tokens))
        written = max(0, min(cached, tokens) - read)
        long = written * self.long // self.written if self.written else 0
        return Split(read, written, tokens - read - written, long)

    def warmer(self, tokens: int) -> "Split":
        """Had so many more tokens been read from the cache."""
        return self.resplit(self.read + tokens, self.read + self.written, self.tokens)


class Difference(Struct, frozen=True, array_like=True):
    """How a request differs from the whole history, in tokens."""

    # What ctxd leaves out now, and what it left out of the last request. Notes make them negative.
    removed: int = 0
    removed_before: int = 0
    # What missed the cache because ctxd changed it.
    rewritten: int = 0
    # The start of the request that no cut touches: the frame and the task.
    head: int = 0


class Bill(Struct, frozen=True, array_like=True):
    """In US dollars. None: the price is not known."""

    cost: float | None = None
    # Of the whole history, cached in the same way.
    everything: float | None = None
    # The part of `cost` that a warm cache would have spared.
    cold: float | None = None


class Spending(Struct, frozen=True, array_like=True):
    """Bills added up. The dollars are of the turns whose price is known."""

    turns: int = 0
    unpriced_turns: int = 0
    cost: float = 0.0
    everything: float = 0.0

    @classmethod
    def of(cls, bill: Bill) -> "Spending":
        if bill.cost is None or bill.everything is None:
            return cls(1, 1)
        return cls(1, 0, bill.cost, bill.everything)

    def plus(self, other: "Spending", times: int = 1) -> "Spending":
        return Spending(
            self.turns + times * other.turns,
            self.unpriced_turns + times * other.unpriced_turns,
            self.cost + times * other.cost,
            self.everything + times * other.everything,
        )


def cost(prices: Prices, split: Split) -> float | None:
    priced = partial(prices.cost, read=split.read, written=split.written, plain=split.plain)
    short = priced()
    long = priced(lifetime=prices.lifetimes[-1]) if split.long else None
    if short is None or long is None:
        return short
    return short + (long - short) * split.long / split.written


def everything(sent: Split, difference: Difference) -> Split:
    """The whole history, with the same markers and pauses, and with no rewrite of ctxd's."""
    read, cached = sent.read + difference.rewritten, sent.read + sent.written
    # A prefix that reaches past the head would also have held all that was cut.
    read += difference.removed_before * (read > difference.head)
    cached += difference.removed * (cached > difference.head or not sent.plain)
    return sent.resplit(read, cached, sent.tokens + difference.removed)


def bill(prices: Prices, sent: Split, difference: Difference, missed: int = 0) -> Bill:
    """`missed` tokens were sent before, and yet are not read from the cache."""
    paid = cost(prices, sent)
    if paid is None:
        return Bill()
    is_same = not (difference.removed or difference.removed_before or difference.rewritten)
    whole = paid if is_same else cost(prices, everything(sent, difference))
    warm = cost(prices, sent.warmer(missed)) if missed else paid
    return Bill(paid, whole, None if warm is None else paid - warm)
