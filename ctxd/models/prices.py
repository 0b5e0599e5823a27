"""What a model's input costs, and how its prompt cache behaves."""

from msgspec import Struct
from msgspec.structs import replace

from ctxd.models.catalogue import ListedRates
from ctxd.models.family import Family, Vendor

MILLION = 1_000_000


class Rates(Struct, frozen=True):
    """The price of each kind of token, as a multiple of `Prices.input`."""

    # They hold for the whole of a request that has more input tokens than this.
    above: int
    plain: float
    read: float
    # One for each of `Prices.lifetimes`.
    writes: tuple[float, ...]


class Prices(Struct, frozen=True, kw_only=True):
    """The multiples are always there, so requests can be compared when money is unknown."""

    # US dollars for a million plain input tokens in the first tier. None: not known.
    input: float | None = None
    # In order of `above`. The first is above 0.
    tiers: tuple[Rates, ...]
    # Seconds that an unused prefix stays cached. The first applies unless a marker names another.
    lifetimes: tuple[int, ...]
    # A shorter prefix is not cached.
    min_prefix: int
    # Whether the provider caches with no marker, and whether it takes markers.
    is_automatic: bool = True
    takes_markers: bool = False
    # Whether the multiples for reads, or for writes, are only the vendor's usual ones.
    read_is_assumed: bool = True
    write_is_assumed: bool = True

    def rates(self, tokens: int) -> Rates:
        """The tier of a request with this many input tokens, cached or not."""
        return next((tier for tier in reversed(self.tiers) if tokens > tier.above), self.tiers[0])

    def weight(
        self, *, read: int = 0, written: int = 0, plain: int = 0, lifetime: int = 0
    ) -> float:
        """A request's cost, in plain tokens of the first tier.

        `written` tokens are priced for the shortest lifetime of at least `lifetime` seconds.
        """
        rates = self.rates(read + written + plain)
        writes = zip(self.lifetimes, rates.writes, strict=True)
        write = next((rate for seconds, rate in writes if seconds >= lifetime), rates.writes[-1])
        return read * rates.read + written * write + plain * rates.plain

    def cost(
        self, *, read: int = 0, written: int = 0, plain: int = 0, lifetime: int = 0
    ) -> float | None:
        """The same in US dollars, or None if it needs a price that is not known."""
        is_assumed = (read and self.read_is_assumed) or (written and self.write_is_assumed)
        if self.input is None or (self.input and is_assumed):
            return None
        weight = self.weight(read=read, written=written, plain=plain, lifetime=lifetime)
        return weight * self.input / MILLION


def _automatic(read: float, lifetime: int, min_prefix: int) -> Prices:
    """A cache that needs no marker, and charges nothing extra to write."""
    return Prices(
        tiers=(Rates(0, 1, read, (1,)),),
        lifetimes=(lifetime,),
        min_prefix=min_prefix,
        write_is_assumed=False,
    )


_CLAUDE = Prices(
    tiers=(Rates(0, 1, 0.1, (1.25, 2)),),
    lifetimes=(300, 3600),
    min_prefix=1024,
    is_automatic=False,
    takes_markers=True,
)
_GPT_5_6 = Prices(
    tiers=(Rates(0, 1, 0.1, (1.25, 2.5)),),
    lifetimes=(1800, 43_200),
    min_prefix=1024,
    takes_markers=True,
)
_OPEN = _automatic(0.2, 300, 0)
# By vendor, then line and first version. The last row that matches holds.
_USUAL: dict[Vendor, list[tuple[str, tuple[int, int], Prices]]] = {
    Vendor.ANTHROPIC: [
        ("", (0, 0), _CLAUDE),
        ("haiku", (0, 0), replace(_CLAUDE, min_prefix=2048)),
        ("haiku", (4, 5), replace(_CLAUDE, min_prefix=4096)),
        ("opus", (4, 5), replace(_CLAUDE, min_prefix=4096)),
        ("opus", (4, 7), replace(_CLAUDE, min_prefix=2048)),
        ("opus", (4, 8), _CLAUDE),
        *((line, (5, 0), replace(_CLAUDE, min_prefix=512)) for line in ("opus", "fable", "mythos")),
        ("", (5, 5), replace(_CLAUDE, min_prefix=512)),
    ],
    Vendor.OPENAI: [
        ("", (0, 0), _automatic(0.5, 600, 1024)),
        ("", (4, 1), _automatic(0.25, 600, 1024)),
        ("o", (3, 0), _automatic(0.25, 600, 1024)),
        ("", (5, 0), _automatic(0.1, 600, 1024)),
        # It has only the extended retention. For earlier ones, that depends on the account.
        ("gpt", (5, 5), _automatic(0.1, 86_400, 1024)),
        ("gpt", (5, 6), _GPT_5_6),
        ("gpt-oss", (0, 0), _OPEN),
    ],
    Vendor.GOOGLE: [
        ("", (0, 0), _automatic(0.1, 300, 2048)),
        ("", (3, 0), _automatic(0.1, 300, 4096)),
        ("gemma", (0, 0), _OPEN),
    ],
    Vendor.OTHER: [("", (0, 0), _OPEN)],
}


def usual_prices(family: Family) -> Prices:
    """The family's cache rules and multiples, with no money."""
    rows = reversed(_USUAL[family.vendor])
    return next(
        row for line, since, row in rows if line in ("", family.line) and since <= family.version
    )


def listed_prices(usual: Prices, listed: tuple[ListedRates, ...]) -> Prices:
    """`usual` with the figures that the catalogue lists."""
    if not listed:
        return usual
    first, rates = listed[0], usual.tiers[0]
    # A host that prices writes, but no longer lifetime, does not offer one.
    lifetimes = usual.lifetimes[:1] if first.write and not first.long_write else usual.lifetimes
    tiers: list[Rates] = []
    for tier in listed:
        plain = tier.input / first.input
        # What a tier does not list keeps its proportion to plain input.
        read, *writes = (
            round(dollars / first.input if dollars else before / rates.plain * plain, 9)
            for dollars, before in zip(
                (tier.read, tier.write, tier.long_write),
                (rates.read, *rates.writes[: len(lifetimes)]),
                strict=False,
            )
        )
        rates = Rates(tier.above, plain, read, tuple(writes))
        tiers.append(rates)
    return replace(
        usual,
        input=first.input,
        tiers=tuple(tiers),
        lifetimes=lifetimes,
        read_is_assumed=not first.read,
        write_is_assumed=usual.write_is_assumed and not first.write,
    )
