"""How the prompt cache works for a model behind the server that a request's frame shows."""

from msgspec import Struct

from ctxd.messages.dialects import ANTHROPIC, BEDROCK_CONVERSE, OPENAI_CHAT, OPENAI_RESPONSES
from ctxd.messages.dialects.parts import BREAKPOINT, CACHE_MARKER, Marker, peek
from ctxd.messages.frame import Frame
from ctxd.models.acceptance import acceptance_of
from ctxd.models.family import Vendor, family_of
from ctxd.models.prices import Prices

# Claude refuses a request with more. OpenAI takes any number, and writes this many.
MOST_MARKERS = 4
# Claude looks for a cached prefix at a marker's own block and at those before it, this many in all.
_LOOK_BACK = 20
_LONG_LIFETIMES = {"1h": 3600, "12h": 43_200, "24h": 86_400}


class CacheRules(Struct, frozen=True):
    prices: Prices
    # Seconds that a prefix stays cached, unless its marker names another lifetime.
    lifetime: int
    # Whether any prefix of the last request can be read, and not only one that ended at a marker.
    matches_anywhere: bool = True
    # If the provider marks the end of the request by itself: that marker's lifetime.
    end_lifetime: int = 0
    # In blocks. Zero: no limit.
    look_back: int = 0
    # The markers that ctxd may place: the usual one, then the one that lives longer.
    markers: tuple[Marker, ...] = ()
    refuses_surplus: bool = True

    @property
    def slots(self) -> int:
        return MOST_MARKERS - bool(self.end_lifetime)

    def lifetime_of(self, ttl: str) -> int:
        return _LONG_LIFETIMES.get(ttl, self.prices.lifetimes[0] if ttl else self.lifetime)


def cache_rules(model: str, frame: Frame, prices: Prices) -> CacheRules:
    family, dialect = family_of(model), frame.dialect
    # In Anthropic's own dialect, a name that ctxd does not know is most likely an alias of Claude.
    is_alias = dialect is ANTHROPIC and not acceptance_of(model).maker
    if family.vendor is Vendor.ANTHROPIC or is_alias:
        return _claude(model, frame, prices)
    if family.vendor is Vendor.OPENAI and prices.takes_markers:
        return _openai(frame, prices)
    retention = peek(frame.fields, "prompt_cache_retention", str)
    lifetime = _LONG_LIFETIMES.get(retention, prices.lifetimes[0])
    return CacheRules(prices, lifetime, refuses_surplus=family.vendor is not Vendor.OPENAI)


def _claude(model: str, frame: Frame, prices: Prices) -> CacheRules:
    dialect, short = frame.dialect, prices.lifetimes[0]
    ttls = ("", "1h")[: len(prices.lifetimes)]
    if dialect is BEDROCK_CONVERSE and family_of(model).version < (4, 5):
        # Bedrock refuses a marker for a model with no cache, and has the hour only for newer ones.
        has_cache = family_of(model).version >= (3, 7) or not prices.read_is_assumed
        ttls = ttls[:has_cache]
    if not dialect.marked_fields or dialect.may_hold(frame.fields):
        ttls = ()
    # OpenRouter moves a marker from a tool message's text to the result. Other gateways leave it
    # inside the result, which Claude refuses, and want it on the message.
    on_parts = "anthropic/" in model.lower()
    whole = peek(frame.fields, CACHE_MARKER, dict)
    return CacheRules(
        prices,
        short,
        matches_anywhere=frame.continues,
        end_lifetime=_LONG_LIFETIMES.get(peek(whole, "ttl", str), short) if whole else 0,
        look_back=_LOOK_BACK,
        markers=tuple(Marker(CACHE_MARKER, ttl, on_parts) for ttl in ttls),
    )


def _openai(frame: Frame, prices: Prices) -> CacheRules:
    options, dialect = peek(frame.fields, "prompt_cache_options", dict), frame.dialect
    lifetime = _LONG_LIFETIMES.get(peek(options, "ttl", str), prices.lifetimes[0])
    # Only the Responses API has the longer lifetime.
    ttls = {OPENAI_CHAT: ("",), OPENAI_RESPONSES: ("", "12h")}.get(dialect, ())
    ttls = () if frame.continues else ttls[: len(prices.lifetimes)]
    return CacheRules(
        prices,
        lifetime,
        matches_anywhere=frame.continues,
        end_lifetime=0 if options.get("mode") == "explicit" else lifetime,
        markers=tuple(Marker(BREAKPOINT, ttl) for ttl in ttls),
        refuses_surplus=False,
    )
