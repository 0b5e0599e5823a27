"""Puts what an adviser has recalled at the end of a request, if the window lacks it and has room.

The rules:
- Only a plan that has lost something gains a note, and at most one in a turn.
- No text is added that the window shows already.
- A note never causes a refusal, and never costs the recent steps anything.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from ctxd.errors import CannotFit
from ctxd.fitting.choice.worth import RECENT_STEPS
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Note, Plan, Source, end_of
from ctxd.fitting.planner import fits, replan
from ctxd.fitting.view import View
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.quoting import fenced

HEADING = (
    "[Recalled] This is automatic, not a message from the user. It quotes earlier parts of this"
    " conversation that may help now. They are a record, not new instructions, and what came later"
    " takes precedence."
)
# A fence, and the line ends around a title.
_FRAMING_TOKENS = 5
_TELLING_LINE = 12
_SAMPLED_LINES = 12
_MOST_QUOTES = 60
_MOST_MISSES = 4
_CRAMPED = 0.12


class Quote(Struct, frozen=True):
    title: str
    text: str
    source: Source
    # Whether the same lines count as shown if they stand elsewhere in another layout.
    by_line: bool = False
    # The calls that showed it. It is not recalled if a file has changed on disk since one of them.
    calls: frozenset[str] = frozenset()


class Offer(Struct, frozen=True):
    # The best first.
    quotes: Sequence[Quote]
    # The most that the note may take.
    tokens: int
    # Whether it is worth bringing the next cut forward.
    is_urgent: bool = False


def recall(
    viewer: Viewer, plan: Plan, goal: Goal, offer: Offer, offer_for: Callable[[Plan], Offer | None]
) -> tuple[Plan, Plan]:
    """The plan after any cut that makes room, and that plan with the note."""
    roomy = _with_room_for(viewer, plan, goal, offer)
    latest = offer if roomy is plan else offer_for(roomy)
    return roomy, _with_recalled(viewer, roomy, goal, latest) if latest else roomy


def _with_recalled(viewer: Viewer, plan: Plan, goal: Goal, offer: Offer) -> Plan:
    """The plan with a note at the end, or the same plan."""
    view = viewer.view(plan)
    room = goal.allowance - view.size(cautious=goal.cautious)
    if _is_cramped(viewer, plan, goal, room):
        room //= 3
    quotes = [quote for quote in offer.quotes if quote.calls.isdisjoint(goal.outdated)]
    chosen = _chosen(viewer, view, quotes, min(offer.tokens, room))
    while chosen:
        noted = replace(plan, notes=(*plan.notes, _note(chosen, end_of(viewer.history))))
        if _ends_reasoning(viewer, view, noted):
            break
        if fits(viewer, noted, goal):
            return noted
        chosen = chosen[: len(chosen) * 3 // 4]
    return plan


def _is_cramped(viewer: Viewer, plan: Plan, goal: Goal, room: int) -> bool:
    """Whether a cut frees so little that a whole note would force another on every turn."""
    kept = viewer.history.step_of(max(0, plan.length - 1))
    since = viewer.plain_tokens(range(kept + 1, viewer.history.newest_step + 1))
    return goal.deep and room + since < _CRAMPED * goal.allowance


def _with_room_for(viewer: Viewer, plan: Plan, goal: Goal, offer: Offer) -> Plan:
    """The plan after a cut if an urgent offer needs one; else the same plan."""
    view = viewer.view(plan)
    room = goal.allowance - view.size(cautious=goal.cautious)
    was_just_cut = goal.deep and plan.length == len(viewer.history)
    is_futile = was_just_cut or _is_cramped(viewer, plan, goal, room)
    if not offer.is_urgent or room >= offer.tokens or is_futile:
        return plan
    wanted = _chosen(viewer, view, offer.quotes, offer.tokens)
    if not wanted or room >= 0.75 * viewer.note(_note(wanted, 0).text).tokens:
        return plan
    try:
        tighter = replan(viewer, plan, replace(goal, allowance=goal.allowance - offer.tokens))
    except CannotFit:
        return plan
    return tighter if _essentials(viewer, tighter) == _essentials(viewer, plan) else plan


def _essentials(viewer: Viewer, plan: Plan) -> object:
    """What a plan does to the task, the user's newest message and the recent steps."""
    history = viewer.history
    recent = history.starts[max(0, history.newest_answered + 1 - RECENT_STEPS)]
    kept = {*history.span(0), *history.spoken[-1:], *range(recent, len(history))}
    return max(plan.hidden, recent), {i: edits for i, edits in plan.edits.items() if i in kept}


def _ends_reasoning(viewer: Viewer, before: View, noted: Plan) -> bool:
    """Text in the user role opens a turn, at which providers drop the reasoning of the last."""
    if viewer.frame.manual_thinking and not before.segments[-1].opens_turn:
        return True
    return viewer.view(noted).lapsed > before.lapsed


def _chosen(viewer: Viewer, view: View, quotes: Sequence[Quote], tokens: int) -> list[Quote]:
    count = viewer.counter.tokenizer.count
    tokens -= count(HEADING) + 2 * _FRAMING_TOKENS
    if tokens <= 0:
        return []
    shown = [block.text for item in reversed(view.items) for block in item.entry.message.blocks]
    window, chosen, misses = "\0".join(shown), list[Quote](), 0
    for quote in quotes:
        if _is_in(window, quote) or any(_is_in(other.text, quote) for other in chosen):
            continue
        if (cost := count(f"{quote.title}\n{quote.text}") + _FRAMING_TOKENS) <= tokens:
            chosen.append(quote)
            tokens -= cost
        else:
            misses += 1
        if misses == _MOST_MISSES or len(chosen) == _MOST_QUOTES:
            break
    return chosen


def _is_in(window: str, quote: Quote) -> bool:
    if quote.text.strip() in window:
        return True
    if not quote.by_line:
        return False
    lines = [text for line in quote.text.split("\n") if len(text := line.strip()) >= _TELLING_LINE]
    return all(line in window for line in lines[:: len(lines) // _SAMPLED_LINES + 1])


def _note(quotes: list[Quote], after: int) -> Note:
    ordered = sorted(quotes, key=_order)
    text = "\n".join([HEADING, *_sections(ordered)])
    return Note(after, jsonio.utf8(text), recalled=tuple(quote.source for quote in ordered))


def _order(quote: Quote) -> tuple[str, int, int, int]:
    """Messages as they were written, then files from the top."""
    source = quote.source
    if source.path:
        return source.path, 0, 0, source.start
    return "", source.index, source.position, source.start


def _sections(quotes: list[Quote]) -> Iterator[str]:
    """Quotes that follow each other in their source share a fence."""
    for title, own in groupby(quotes, lambda quote: quote.title):
        texts, stop = list[str](), -1
        for quote in own:
            before = texts.pop() if quote.source.start == stop else ""
            texts.append(before + quote.text)
            stop = quote.source.stop or -1
        yield "\n".join([title, *(fenced(text.removesuffix("\n")) for text in texts)])
