"""Costs, and the cause of a cold cache, in words."""

from collections.abc import Iterator

from ctxd.contract import enum_words
from ctxd.v1 import report_pb2 as pb

_CAUSES = {
    "cut": "ctxd changed the request",
    "pause": "it expired in the pause",
    "model": "the model or the endpoint changed",
    "tools": "the tools changed",
    "system": "the system prompt changed",
    "settings": "a setting changed",
    "message": "an earlier message changed",
    "reasoning": "the provider dropped the last turn's reasoning",
    "unmarked": "no cache marker covers them; use --cache",
    "provider": "the provider read less than it could have",
}


def dollars(cost: pb.Cost | pb.ColdCache, field: str) -> str:
    if not cost.HasField(field):  # type: ignore[arg-type]
        return "unknown"
    return in_dollars(getattr(cost, field))


def in_dollars(amount: float, beside: float = 0) -> str:
    """With `beside`, it has as many decimals as that amount, so that the two compare."""
    digits = 2 if abs(beside or amount) >= 1 or not amount else 4
    return f"{'-' * (round(amount, digits) < 0)}${abs(amount):,.{digits}f}"


def cost_lines(report: pb.Report) -> Iterator[str]:
    cache, cost = report.cache, report.cost
    if not report.HasField("cache"):
        return
    whole = f" (sending everything: {dollars(cost, 'everything')})" if cost.saved else ""
    yield (
        f"input cost {dollars(cost, 'input')}{whole}; cache: {cache.read_tokens:,} tokens read,"
        f" {cache.written_tokens:,} written"
    )
    if cache.HasField("cold"):
        cold = cache.cold
        place = f"message {cold.message_index}" if cold.HasField("message_index") else cold.place
        place = f"{cold.pause_seconds:,} s" if cold.pause_seconds else place
        cause = _CAUSES[enum_words(pb.ColdCause, cold.cause)] + f" ({place})" * bool(place)
        yield f"  {cold.tokens:>5,} tokens missed the cache (cost {dollars(cold, 'cost')}): {cause}"


def spending_lines(spending: pb.Spending) -> Iterator[str]:
    cost, unpriced = spending.cost, spending.unpriced_turns
    share = f" ({cost.saved / cost.everything:.0%})" if cost.everything else ""
    yield f"input cost       {dollars(cost, 'input')}"
    yield f"with no cuts     {dollars(cost, 'everything')}"
    yield f"money saved      {dollars(cost, 'saved')}{share}"
    if unpriced:
        yield f"price unknown    {unpriced:,} of {spending.turns:,} turns, which are left out"
