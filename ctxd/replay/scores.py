"""What a strategy's turns add up to."""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ctxd.caching import money
from ctxd.caching.money import Split
from ctxd.models.prices import MILLION, Prices


class Strategy(StrEnum):
    EVERYTHING = "everything"
    SLIDING_WINDOW = "sliding_window"
    CTXD = "ctxd"
    ECONOMY = "economy"


class Cost(Struct, frozen=True):
    # None once a price is not known.
    dollars: float | None = 0.0
    # In plain tokens, by the model's multiples or else its vendor's usual ones.
    weight: float = 0.0

    def plus(self, prices: Prices, split: Split) -> "Cost":
        in_tokens = replace(prices, input=MILLION, read_is_assumed=False, write_is_assumed=False)
        more = money.cost(prices, split)
        dollars = None if more is None or self.dollars is None else self.dollars + more
        return Cost(dollars, self.weight + (money.cost(in_tokens, split) or 0))


class Score(Struct):
    # Of the turns, and of reading again what blind edits needed.
    cost: Cost = Cost()
    rereads: Cost = Cost()
    tokens: int = 0
    cached_tokens: int = 0
    largest: int = 0
    cuts: int = 0
    blind_edits: int = 0
    # Turns whose request is over the budget, or that ctxd refused.
    unfitted: int = 0
