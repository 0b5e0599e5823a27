"""The `prices` table of a provider or a model."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from ctxd.models.budget import MAX_TOKENS
from ctxd.models.prices import MILLION, Prices, Rates
from ctxd.settings.section import Section

# US dollars for a million tokens.
_Dollars = Annotated[float, Meta(ge=0, le=MILLION)]
_Whole = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
_Seconds = Annotated[int, Meta(ge=1, le=MAX_TOKENS)]

# Each key that means nothing without another.
NEEDS = {
    "cache_read": "input",
    "cache_write": "input",
    "long_cache_write": "input",
    "tier_input": "input",
    "tier_above": "tier_input",
}
_LONG_LIFETIME = 3600


class PriceOverrides(Section, frozen=True):
    """A price that is not set keeps its proportion to `input`."""

    input: _Dollars | None = None
    cache_read: _Dollars | None = None
    cache_write: _Dollars | None = None
    long_cache_write: _Dollars | None = None
    # A request of over `tier_above` tokens pays `tier_input`, and for the cache in proportion.
    tier_above: Annotated[int, Meta(ge=1, le=MAX_TOKENS)] = 200_000
    tier_input: _Dollars | None = None
    cache_lifetime: _Seconds | None = None
    long_cache_lifetime: _Seconds | None = None
    min_cache_prefix: _Whole | None = None

    def over(self, prices: Prices) -> Prices:
        def multiple(dollars: float | None, otherwise: float) -> float:
            return dollars / self.input if self.input and dollars is not None else otherwise

        first = prices.tiers[0]
        lifetimes = [self.cache_lifetime or prices.lifetimes[0]]
        writes = [multiple(self.cache_write, first.writes[0])]
        if len(prices.lifetimes) > 1 or self.long_cache_write is not None:
            usual = prices.lifetimes[1] if len(prices.lifetimes) > 1 else _LONG_LIFETIME
            if (longer := self.long_cache_lifetime or usual) > lifetimes[0]:
                lifetimes.append(longer)
                writes.append(multiple(self.long_cache_write, first.writes[-1]))
        own = Rates(0, 1, multiple(self.cache_read, first.read), tuple(writes))
        steps = [(tier.above, tier.plain) for tier in prices.tiers[1:]]
        if self.tier_input is not None:
            steps = [(self.tier_above, multiple(self.tier_input, 1))]
        dearer = (
            Rates(above, plain, own.read * plain, tuple(write * plain for write in writes))
            for above, plain in steps
        )
        is_same = own == first and self.tier_input is None
        return replace(
            prices,
            input=prices.input if self.input is None else self.input,
            tiers=prices.tiers if is_same else (own, *dearer),
            lifetimes=tuple(lifetimes),
            min_prefix=prices.min_prefix
            if self.min_cache_prefix is None
            else self.min_cache_prefix,
            read_is_assumed=prices.read_is_assumed and self.cache_read is None,
            write_is_assumed=prices.write_is_assumed and self.cache_write is None,
        )
