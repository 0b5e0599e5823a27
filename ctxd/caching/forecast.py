"""What the provider's cache will serve of a request, and why not more.

The provider is modelled by the prefixes that it holds. Each ends at a marker, or at the end of a
request if the provider caches by itself, and lasts for a lifetime from its last use.
"""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxd.caching import lifetimes
from ctxd.caching.markers import Mark, Markable, Marking, Wish, is_in_reach, marking
from ctxd.caching.money import Bill, Difference, Split, bill
from ctxd.caching.prefix import SYSTEM, TOOLS, Cause, Parting
from ctxd.fitting.history import History
from ctxd.fitting.view import View
from ctxd.models.caches import CacheRules
from ctxd.models.prices import Prices
from ctxd.tokens.usage import CacheUse

# How many of the prefixes that earlier turns marked are remembered, and how many of this turn's.
_MOST_PREFIXES = 4
# A miss of less than this share of what could have been read is not worth a cause of its own.
_NOTICEABLE = 0.05
# After so many changes of the frame in a row, the next request is expected to have one too.
_HABIT = 2
_FRAME_PLACES = {Cause.TOOLS: TOOLS, Cause.SYSTEM: SYSTEM}


class Prefix(Struct, frozen=True, array_like=True):
    """One that the provider holds."""

    place: int
    tokens: int
    # Seconds after the turn that stored it here.
    lasts: int


class Memory(Struct, frozen=True, omit_defaults=True):
    """What a turn leaves for the next one to know. Tokens are ctxd's own counts."""

    prefixes: tuple[Prefix, ...] = ()
    # That of the last marker.
    lifetime: int = 0
    own: tuple[bytes, ...] = ()
    lead: float = 0.0
    frame_changes: int = 0


class Cold(Struct, frozen=True, omit_defaults=True):
    cause: Cause
    # The tokens that were sent before, and are not read.
    tokens: int
    # The message, where the cause has one. The frame's leading ones count.
    index: int | None = None
    place: str = ""
    # In seconds, where that is the cause.
    pause: int = 0


class Forecast(Struct, frozen=True, omit_defaults=True):
    """A request's use of the cache, in the provider's tokens."""

    split: Split = Split()
    difference: Difference = Difference()
    bill: Bill = Bill()
    cold: Cold | None = None
    lifetime: int = 0
    markers: int = 0
    placed: int = 0


class Warmth(Struct, frozen=True):
    """The cache as a view finds it."""

    # Seconds since the last turn, and for how long that turn's prefix lasts.
    pause: float
    lifetime: int
    parting: Parting
    # The prefixes that have not expired, and that the view opens with.
    prefixes: Sequence[Prefix] = ()

    @property
    def readable(self) -> int:
        """The tokens that the cache can serve. A change after them costs nothing."""
        return self.prefixes[-1].tokens if self.prefixes else 0


class Earlier(Struct, frozen=True):
    """The last turn, beside this one."""

    memory: Memory
    tokens: int
    removed: int
    # The tokens that the host has added since.
    growth: int
    # The message at which the views part.
    index: int | None = None


def warmth(
    rules: CacheRules,
    memory: Memory,
    pause: float,
    parting: Parting,
    scaled: Callable[[int], int] = int,
) -> Warmth:
    """`scaled` gives the provider's count for one of ctxd's, where usage has shown it."""
    alive = [prefix for prefix in memory.prefixes if prefix.lasts >= pause]
    if rules.matches_anywhere:
        alive = [replace(each, tokens=min(each.tokens, parting.tokens)) for each in alive]
    shared = (each for each in alive if 0 < each.tokens <= parting.tokens)
    held = [each for each in shared if scaled(each.tokens) >= rules.prices.min_prefix]
    return Warmth(pause, memory.lifetime or rules.lifetime, parting, held)


class Outlook(Struct, frozen=True):
    marking: Marking
    forecast: Forecast
    memory: Memory


def outlook(
    markable: Markable,
    history: History,
    view: View,
    found: Warmth,
    earlier: Earlier,
    *,
    removed: int,
    places_markers: bool,
    spellings: Mapping[int, bytes],
    scaled: Callable[[int], int] = int,
    tokens: int = 0,
) -> Outlook:
    """Marks a view, and says what will become of it.

    `removed` counts the tokens that the view leaves out. Where
    usage has corrected the counts, `scaled` gives the provider's for a prefix, and `tokens` in all.
    """
    rules, tokens = markable.rules, tokens or view.tokens
    memory = _learned(rules.prices, earlier.memory, found, view.tokens)
    wish = _wish(rules, memory, found, view) if places_markers else None
    marked = marking(markable, history, view, wish, frozenset(memory.own), spellings)
    marks = _with_end(rules, view, marked.marks)
    reached = (p for p in reversed(found.prefixes) if _is_found(rules, view, p, marks))
    read = next((prefix.tokens for prefix in reached), 0)
    could_be_cached = earlier.tokens and scaled(earlier.tokens) >= rules.prices.min_prefix
    cold = _cold(found, earlier, view, read) if could_be_cached else None

    def counted(prefix: int) -> int:
        return min(tokens, prefix and (tokens if prefix >= view.tokens else scaled(prefix)))

    split = _split(rules, marks, counted(read), tokens, counted)
    cold = cold and replace(cold, tokens=counted(read + cold.tokens) - split.read)
    missed = cold.tokens if cold else 0
    # A cut loses only what the cache held.
    is_ours = cold and cold.cause is Cause.CUT
    held = max((p.tokens for p in earlier.memory.prefixes if p.lasts >= found.pause), default=0)
    rewritten = max(0, scaled(held) - split.read) if is_ours and held else 0
    head = counted(view.tokens_in(history.span(0).stop))
    difference = Difference(removed, earlier.removed, rewritten, head)
    lifetime = marks[-1].lifetime if marks else 0
    forecast = Forecast(
        split,
        difference,
        bill(rules.prices, split, difference, missed),
        cold,
        lifetime,
        len(marked.marks),
        marked.placed,
    )
    prefixes = _held_after(rules, found, marks)
    memory = replace(memory, prefixes=prefixes, lifetime=lifetime, own=marked.own)
    return Outlook(marked, forecast, memory)


def settled(prices: Prices, forecast: Forecast, tokens: int, reported: CacheUse) -> Forecast:
    """With the provider's own figures, as far as it gave them."""
    expected, cold, difference = forecast.split, forecast.cold, forecast.difference
    read, written, long = reported.read, reported.written, reported.long
    if read is None:
        # What was sent before has been counted before, so the surprise is in what is new.
        read = min(expected.read, tokens)
    cached = tokens - expected.plain * tokens // max(1, expected.tokens)
    split = expected.resplit(read, cached if written is None else read + written, tokens)
    if long is not None:
        split = replace(split, long=min(long, split.written))
    surprise = expected.read - split.read
    if cold:
        left = min(cold.tokens + surprise, tokens - split.read)
        cold = replace(cold, tokens=left) if left > _NOTICEABLE * cold.tokens else None
    elif surprise > max(_NOTICEABLE * expected.read, prices.min_prefix):
        cold = Cold(Cause.PROVIDER, min(surprise, tokens - split.read))
    if difference.rewritten:
        difference = replace(difference, rewritten=max(0, difference.rewritten + surprise))
    paid = bill(prices, split, difference, cold.tokens if cold else 0)
    return replace(forecast, split=split, difference=difference, bill=paid, cold=cold)


def _learned(prices: Prices, memory: Memory, found: Warmth, tokens: int) -> Memory:
    changes = memory.frame_changes + 1 if found.parting.cause in _FRAME_PLACES else 0
    lead = memory.lead
    if len(prices.lifetimes) > 1:
        shared = min(found.parting.tokens, tokens)
        lead = lifetimes.lead_after(prices, lead, found.pause, shared, tokens)
    return replace(memory, lead=lead, frame_changes=changes)


def _wish(rules: CacheRules, memory: Memory, found: Warmth, view: View) -> Wish:
    unread, cause = max(0, view.tokens - found.readable), found.parting.cause
    return Wish(
        lifetimes.lifetime_for(rules.prices, memory.lead, memory.lifetime, unread),
        found.prefixes[-1].place if found.prefixes else None,
        _FRAME_PLACES[cause] if cause and memory.frame_changes >= _HABIT else None,
    )


def _with_end(rules: CacheRules, view: View, marks: Sequence[Mark]) -> Sequence[Mark]:
    """With the marker that the provider sets by itself."""
    end = len(view.frame.leading) + len(view.items) - 1
    if rules.matches_anywhere:
        return [Mark(end, view.tokens, rules.lifetime)]
    if not rules.end_lifetime or (marks and marks[-1].place == end):
        return marks
    return [*marks, Mark(end, view.tokens, rules.end_lifetime)]


def _is_found(rules: CacheRules, view: View, prefix: Prefix, marks: Sequence[Mark]) -> bool:
    return rules.matches_anywhere or any(
        is_in_reach(rules, view, prefix.place, mark.place) for mark in marks
    )


def _split(
    rules: CacheRules, marks: Sequence[Mark], read: int, tokens: int, counted: Callable[[int], int]
) -> Split:
    cached = [mark for mark in marks if counted(mark.tokens) >= rules.prices.min_prefix]
    written = max(0, counted(cached[-1].tokens) - read) if cached else 0
    long = [mark.tokens for mark in cached if mark.lifetime > rules.prices.lifetimes[0]]
    longer = min(written, max(0, counted(long[-1]) - read)) if long else 0
    return Split(read, written, tokens - read - written, longer)


def _cold(found: Warmth, earlier: Earlier, view: View, read: int) -> Cold | None:
    parting, prefixes = found.parting, earlier.memory.prefixes
    missed = min(earlier.tokens, view.tokens - max(0, earlier.growth)) - read
    if missed <= 0:
        return None
    if parting.cause is Cause.MODEL:
        return Cold(Cause.MODEL, missed)
    if not prefixes and not earlier.memory.frame_changes:
        return Cold(Cause.UNMARKED, missed)
    if prefixes and prefixes[-1].lasts < found.pause:
        return Cold(Cause.PAUSE, missed, pause=round(found.pause))
    if parting.cause:
        return Cold(parting.cause, missed, earlier.index, parting.place)
    return Cold(Cause.UNMARKED, missed) if missed > _NOTICEABLE * earlier.tokens else None


def _held_after(rules: CacheRules, found: Warmth, marks: Sequence[Mark]) -> tuple[Prefix, ...]:
    """A prefix that this request does not mark again goes on ageing."""
    held = {
        each.tokens: replace(each, lasts=int(each.lasts - found.pause))
        for each in (() if rules.matches_anywhere else found.prefixes[-_MOST_PREFIXES:])
    }
    for mark in marks[-_MOST_PREFIXES:]:
        held[mark.tokens] = Prefix(mark.place, mark.tokens, mark.lifetime)
    return tuple(held[tokens] for tokens in sorted(held))
