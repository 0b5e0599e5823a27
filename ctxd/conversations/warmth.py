"""A turn's place in the provider's prompt cache, from what the last turn left."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from ctxd.caching import forecast
from ctxd.caching.forecast import Earlier, Memory, Outlook, Warmth
from ctxd.caching.prefix import Cause, Parting, parting
from ctxd.conversations.learning import learned_for
from ctxd.conversations.matching import Match
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Learned, Turn
from ctxd.conversations.target import Target
from ctxd.fitting.economy import Economy
from ctxd.fitting.outcome import Outcome
from ctxd.fitting.plan import Plan
from ctxd.fitting.view import View


def warmth(snapshot: Snapshot, target: Target, view: View, sent: View | None) -> Warmth:
    """The cache as `view` would find it now. `sent` is the last turn's view."""
    rules, last = target.markable.rules, snapshot.last
    if not (last and sent):
        return forecast.warmth(rules, Memory(), 0, Parting(0))
    turn = last.turn
    if (turn.model, turn.endpoint) != (target.model, target.options.endpoint):
        parted = Parting(0, Cause.MODEL)
    else:
        parted = parting(view, sent)
        if sent is not last.view and sent.id != turn.view_id:
            # The plan has changed since the last turn, whose view this process never had.
            task = min(snapshot.history.span(0).stop, len(sent.items))
            changed = Parting(sent.tokens_in(task), Cause.MESSAGE, task)
            parted = parted if parted.tokens < changed.tokens else changed
    learned = learned_for(snapshot, target.model, target.options.endpoint)
    pause = max(0.0, snapshot.clock() - turn.time) if turn.time else 0.0
    return forecast.warmth(rules, turn.memory, pause, parted, _scale(learned))


def economy_of(snapshot: Snapshot, target: Target, plan: Plan, sent: View | None) -> Economy | None:
    """What decides on cuts that only save money, if the turn asks for those."""
    if not target.economical or target.frame.continues:
        return None
    rules, last = target.markable.rules, snapshot.last.turn if snapshot.last else Turn()
    return Economy(
        snapshot.viewer(target),
        plan,
        last.account,
        rules.prices,
        last.memory.lifetime or rules.lifetime,
        lambda view: warmth(snapshot, target, view, sent).readable,
    )


def turn_outlook(
    before: Snapshot,
    after: Snapshot,
    target: Target,
    outcome: Outcome,
    sent: View | None,
    match: Match,
) -> Outlook:
    view, last = outcome.view, before.last.turn if before.last else Turn()
    found, index = warmth(after, target, view, sent), None
    if sent and found.parting.cause in (Cause.MESSAGE, Cause.REASONING):
        index = _source(sent, found.parting.item)
    if found.parting.cause is Cause.MESSAGE and not _is_hosts(before, after, index):
        found = replace(found, parting=replace(found.parting, cause=Cause.CUT))
    index = None if index is None else len(view.frame.leading) + index
    removed = outcome.tokens_before - outcome.tokens
    removed_before = last.tokens_before - last.tokens
    growth = view.tokens + removed - last.counted - removed_before
    learned = learned_for(after, target.model, target.options.endpoint)
    # Where ctxd is not asked for markers, all of them are the host's.
    memory = last.memory if target.places_markers else replace(last.memory, own=())
    spellings = {
        at: raw
        for at, item in enumerate(view.items if match.echoes else ())
        if (raw := match.echoes.get((item.entry.identity, item.source)))
    }
    outlook = forecast.outlook(
        target.markable,
        after.history,
        view,
        found,
        # A turn that an older version stored says nothing about the cache.
        Earlier(memory, last.counted if last.time else 0, removed_before, growth, index),
        removed=removed,
        places_markers=target.places_markers and not learned.markers_refused,
        spellings=spellings,
        scaled=_scale(learned),
        tokens=outcome.tokens,
    )
    has_failed = learned.usage_turn < learned.failed_turn == before.state.turn
    is_repeat = has_failed and view.id == last.view_id and not found.parting.cause
    if is_repeat and outlook.forecast.split.read > last.forecast.split.read:
        # It finds the cache as the request that failed would have found it.
        markers, placed = outlook.forecast.markers, outlook.forecast.placed
        return replace(outlook, forecast=replace(last.forecast, markers=markers, placed=placed))
    return outlook


def _scale(learned: Learned) -> Callable[[int], int]:
    """From ctxd's count of a prefix to the provider's."""
    return partial(learned.calibration.predict, extends=False, new_turn=False)


def _source(view: View, item: int) -> int | None:
    """The history's entry at an item, or the first after it."""
    return next((each.source for each in view.items[item:] if each.source >= 0), None)


def _is_hosts(before: Snapshot, after: Snapshot, index: int | None) -> bool:
    """Whether the host's own change is the first one in the request."""
    unchanged = after.history.shared_with(before.history)
    if unchanged < len(before.history):
        return index is None or unchanged <= index or unchanged < before.plan.hidden
    # A late result takes the place of the one that ctxd made up.
    is_replanned = after.plan is not before.plan or before.state.plan > before.state.turn
    return not is_replanned and not before.properties.redactions
