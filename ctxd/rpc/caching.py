"""Converts a request's use of the cache, and its cost, to the wire."""

from ctxd.caching.forecast import Forecast
from ctxd.caching.money import Spending
from ctxd.contract import enum_value
from ctxd.v1 import report_pb2 as pb


def write_forecast(cache: pb.CacheUse, cost: pb.Cost, forecast: Forecast) -> None:
    split, bill = forecast.split, forecast.bill
    cache.read_tokens, cache.written_tokens = split.read, split.written
    cache.uncached_tokens, cache.lifetime_seconds = split.plain, forecast.lifetime
    cache.markers, cache.markers_placed = forecast.markers, forecast.placed
    if cold := forecast.cold:
        cache.cold.CopyFrom(
            pb.ColdCache(
                cause=enum_value(pb.ColdCause, cold.cause),
                tokens=cold.tokens,
                cost=bill.cold,
                message_index=cold.index,
                place=cold.place,
                pause_seconds=cold.pause,
            )
        )
    cost.CopyFrom(_cost(bill.cost, bill.everything))


def write_spending(message: pb.Spending, spending: Spending) -> None:
    message.turns, message.unpriced_turns = spending.turns, spending.unpriced_turns
    is_known = spending.turns > spending.unpriced_turns or not spending.turns
    message.cost.CopyFrom(_cost(spending.cost, spending.everything) if is_known else pb.Cost())


def _cost(sent: float | None, everything: float | None) -> pb.Cost:
    saved = None if sent is None or everything is None else everything - sent
    return pb.Cost(input=sent, everything=everything, saved=saved)
