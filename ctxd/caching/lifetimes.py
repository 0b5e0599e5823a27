"""Chooses the longer cache lifetime once a conversation's own pauses have paid for it."""

from ctxd.models.prices import Prices

# Caps the longer lifetime's lead, counted in whole rewrites, so that the shorter can win again.
_MOST_LEAD = 3


def lead_after(prices: Prices, lead: float, pause: float, shared: int, tokens: int) -> float:
    """What the longer lifetime would have saved so far, in plain tokens, after one more turn.

    `shared` of the turn's `tokens` are as in the turn before it.
    """
    rates, short, long = prices.rates(tokens), prices.lifetimes[0], prices.lifetimes[-1]

    def weight(lifetime: int, write: float) -> float:
        read = shared if pause <= lifetime else 0
        return read * rates.read + (tokens - read) * write

    saved = weight(short, rates.writes[0]) - weight(long, rates.writes[-1])
    return min(lead + saved, _MOST_LEAD * tokens * rates.writes[0])


def lifetime_for(prices: Prices, lead: float, in_force: int, unread: int) -> int:
    """A change to the longer one must also have earned the dearer write that it starts with."""
    short, long = prices.lifetimes[0], prices.lifetimes[-1]
    writes = prices.rates(unread).writes
    premium = 0 if in_force > short else unread * (writes[-1] - writes[0])
    return long if lead > premium else short
