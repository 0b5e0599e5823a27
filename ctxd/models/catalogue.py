"""The limits and prices of the models that ctxd knows."""

import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from ctxd.models.names import Spelling, is_same_product, spelling_of

SHIPPED = Path(__file__).with_name("data") / "catalogue.json"

# Providers that serve their own models. Their figures win over those of other hosts.
_VENDORS = {
    *("ai21", "anthropic", "cohere", "deepseek", "google", "minimax", "mistral", "moonshot"),
    *("openai", "xai", "zai"),
}


# Gateways that bill a model at its maker's price.
_GATEWAYS = ("openrouter", "vercel_ai_gateway")


class Limits(Struct, frozen=True, array_like=True, gc=False):
    provider: str
    # Input and output together.
    window: int
    max_input_tokens: int
    # Zero where it is not known.
    max_output_tokens: int

    @property
    def is_vendors(self) -> bool:
        return self.provider in _VENDORS


class ListedRates(Struct, frozen=True, array_like=True, gc=False):
    """US dollars for a million tokens, in a request of over `above`. Zero: not listed."""

    above: int
    input: float
    read: float = 0
    write: float = 0
    long_write: float = 0


class Listing(Limits, frozen=True):
    """A row of the catalogue."""

    # In order of `above`. Empty where the price is not known.
    rates: tuple[ListedRates, ...] = ()
    # The shortest prefix that is cached. Zero where it is not known.
    min_prefix: int = 0


GUESS = Listing("", 128_000, 128_000, 16_384)


class Catalogue(Struct, frozen=True):
    models: dict[str, Listing]
    # From a key of `names.Spelling` to a name in `models`. Stored, as it is slow to build.
    index: dict[str, str]

    def find(self, spelling: Spelling) -> str:
        """The model's name in `models`, or empty."""
        return next((self.index[key] for key in spelling.hosted_keys() if key in self.index), "")

    def rates(self, model: str, spelling: Spelling) -> tuple[ListedRates, ...]:
        """The price of this very model at this very host. With no host, it is the maker's."""
        name, host = self.find(spelling), spelling.host
        # Regions and fine-tunes have prices of their own, which the index does not tell apart.
        exact = model.strip().lower()
        exact = ":".join(exact.split(":")[:2]) if exact.startswith("ft:") else exact
        for each in (exact, f"{host}/{exact}", exact.partition("/")[2], name):
            row = self.models.get(each)
            if row and is_same_product(each, model):
                is_makers = row.is_vendors and (not host or host in _GATEWAYS)
                if is_makers or (host and (host == row.provider or host == spelling_of(each).host)):
                    return row.rates
        return ()

    def trained_length(self, spelling: Spelling) -> int:
        """The longest window that any host offers for an open model, or zero."""
        for key in spelling.keys:
            same = re.compile(rf"(?:.+/)?{re.escape(key)}(?:-(?:a?\d+b|instruct|it))*")
            names = [
                name for each, name in self.index.items() if key in each and same.fullmatch(each)
            ]
            if names:
                return max(self.models[name].window for name in names)
        return 0


@cache
def shipped_catalogue() -> Catalogue:
    return msgspec.json.decode(SHIPPED.read_bytes(), type=Catalogue)
