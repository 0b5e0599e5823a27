"""Caps the length of blocks that would otherwise not fit. It is the last resort of a cut."""

from collections.abc import Callable, Iterable
from enum import Enum, auto

from msgspec.structs import replace

from ctxd.fitting.choice.worth import RECENT_STEPS
from ctxd.fitting.draft import Draft
from ctxd.fitting.exchanges import Place
from ctxd.fitting.pastes import parts_of
from ctxd.fitting.plan import Edit, Edits, Loss
from ctxd.fitting.previews import PREVIEW_CHARACTERS
from ctxd.fitting.stubs.choice import may_shorten
from ctxd.fitting.stubs.text import shortened
from ctxd.messages import jsonio
from ctxd.messages.model import Kind, Origin, Role

# In tokens: a message that fits stays word for word if it is smaller than this.
_SMALLEST_PASTE = 4000
# In characters: with less of the user's request than this, a refusal is more use than a reply.
_LEAST_REQUEST = 400


class Reach(Enum):
    """What may be shortened. Each takes in those before it."""

    OUTPUTS = auto()
    MODELS_OWN = auto()
    EARLIER_WORDS = auto()
    ALL = auto()


def shorten(draft: Draft, steps: Iterable[int], excess: Callable[[], int], reach: Reach) -> None:
    steps = sorted(steps)
    places = [p for step in steps for p in draft.reader.places(step) if _reaches(draft, p, reach)]
    _cap(draft, places, lambda: sum(map(draft.weight, steps)), excess)
    own = [
        p.index
        for p in places
        if is_models_own(p) and p.position in draft.plan.edits.get(p.index, ())
    ]
    if own:
        draft.plan = replace(draft.plan, abridged=own[0])


def shorten_pastes(draft: Draft) -> None:
    """Shorten what is otherwise protected: the task, and the user's newest message.

    One that cannot fit gets half of the room. Once its step is no longer recent, one that takes
    that much gives way like an old output.
    """
    history, goal = draft.history, draft.goal
    entries = {*history.span(0), *history.spoken[-1:]} - goal.pinned
    places = [
        place
        for step in set(map(history.step_of, entries))
        for place in draft.reader.places(step)
        if place.index in entries and place.block.words and place.block.origin is Origin.USER
    ]
    for place in places:
        is_old = history.step_of(place.index) <= history.newest_answered - RECENT_STEPS
        is_shortened = place.position in draft.plan.edits.get(place.index, ())
        is_large = draft.block_tokens(place) > max(goal.allowance / 2, _SMALLEST_PASTE)
        if goal.deep and is_old and (is_shortened or is_large):
            typed = sum(len(part.text) for part in parts_of(place.block.text) if not part.pasted)
            cap = min(typed + PREVIEW_CHARACTERS, goal.allowance // 2)
            draft.apply([_capped(draft, place, cap)])

    def tokens() -> int:
        return sum(map(draft.block_tokens, places))

    in_task = sum(draft.block_tokens(place) for place in places if place.index in history.span(0))
    room = goal.allowance - draft.viewer.counter.frame_cost.tokens - draft.weight(0) + in_task
    if tokens() > room > 0:
        share = 0.5 if goal.deep else 0.75
        _cap(draft, places, tokens, lambda: tokens() - int(share * room))


def _cap(
    draft: Draft, places: list[Place], tokens: Callable[[], int], excess: Callable[[], int]
) -> None:
    """Cap the length of every block, at the largest cap that is enough."""
    start = draft.plan
    cap = min(max((len(p.block.text) for p in places), default=0), 8 * draft.goal.allowance)
    while places and (over := excess()) > 0:
        cap = int(cap * min(0.85, max(0.1, 1 - over / max(1, tokens()))))
        cap = cap if cap > 100 else 0
        draft.plan = start
        draft.apply(_capped(draft, place, cap) for place in places)
        if not cap:
            return


def _reaches(draft: Draft, place: Place, reach: Reach) -> bool:
    block, history = place.block, draft.history
    if block.kind is Kind.REASONING or history.entries[place.index].message.role is Role.SYSTEM:
        return False
    if is_models_own(place) and (reach is Reach.OUTPUTS or not _is_newest(draft, place)):
        return False
    is_newest_said = place.index in history.spoken[-1:]
    if reach is Reach.ALL or (reach is Reach.EARLIER_WORDS and not is_newest_said):
        return place.index not in draft.goal.pinned and not block.loads
    if place.index in history.span(0) and block.kind is not Kind.TOOL_RESULT:
        return False
    return block.origin is not Origin.USER and may_shorten(place, draft.goal)


def is_models_own(place: Place) -> bool:
    return place.block.origin is Origin.MODEL and place.block.kind in (Kind.TOOL_CALL, Kind.TEXT)


def _is_newest(draft: Draft, place: Place) -> bool:
    return draft.history.step_of(place.index) >= draft.history.newest_answered


def _capped(draft: Draft, place: Place, cap: int) -> Edits:
    block, history = place.block, draft.history
    if block.origin is Origin.USER and place.index in (*history.span(0), *history.spoken[-1:]):
        cap = max(cap, _LEAST_REQUEST * (not block.media))
    has_media = (block.media or block.attachments) and cap < 2000
    if len(block.text) <= cap + 150 and not has_media:
        return {}
    text = shortened(block, draft.reader.reference(place), draft.goal.links, cap)
    return {place.index: {place.position: Edit(Loss.SHORTENED, jsonio.utf8(text))}}
