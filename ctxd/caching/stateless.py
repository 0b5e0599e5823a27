"""The outlook for a request with no conversation, which is priced as if nothing were cached."""

from ctxd.caching.forecast import Earlier, Memory, Outlook, outlook, warmth
from ctxd.caching.markers import Markable, presumed_own
from ctxd.caching.prefix import Parting
from ctxd.fitting.history import History
from ctxd.fitting.outcome import Outcome


def lone_outlook(
    markable: Markable, history: History, outcome: Outcome, places_markers: bool
) -> Outlook:
    own = presumed_own(markable, history, outcome.view) if places_markers else ()
    memory = Memory(own=tuple(own))
    return outlook(
        markable,
        history,
        outcome.view,
        warmth(markable.rules, memory, 0, Parting(0)),
        Earlier(memory, tokens=0, removed=0, growth=0),
        removed=outcome.tokens_before - outcome.tokens,
        places_markers=places_markers,
        spellings={},
    )
