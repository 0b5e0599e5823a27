"""Keeps a request within a provider's caps on messages, images and bytes."""

from msgspec.structs import replace

from ctxd.errors import CannotFit
from ctxd.fitting.exchanges import Place
from ctxd.fitting.goal import Goal
from ctxd.fitting.history import History
from ctxd.fitting.message_caps import crowded, excess
from ctxd.fitting.plan import Edit, Loss, Plan
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.stubs.choice import TEXT_CHARACTERS, may_shorten
from ctxd.fitting.stubs.text import human_size, shortened
from ctxd.fitting.view import LARGE_SIDE, View, images_in, media_in
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Origin
from ctxd.messages.repair import ADDED
from ctxd.models.acceptance import Caps, MessageCaps


def within_caps(view: View, goal: Goal) -> bool:
    caps = goal.caps
    if not caps:
        return True
    images = view.total("images")
    return (
        len(view.items) <= caps.messages
        and view.total("size") <= caps.size
        and (images <= caps.beside_large_image or images <= _most_images(view, caps))
        and not (caps.each and any(crowded(view, caps.each)))
    )


def start_within_cap(viewer: Viewer, plan: Plan, goal: Goal) -> int:
    """Where the history must resume if the view has too many messages, or else zero."""
    caps, length = goal.caps, len(viewer.history)
    if not caps or 2 * length < caps.messages or len(viewer.view(plan).items) <= caps.messages:
        return 0
    return length - int(caps.messages * (0.5 if goal.deep else 0.9))


def _most_images(view: View, caps: Caps) -> int:
    return caps.beside_large_image if view.total("large_images") else caps.images


def without_surplus(viewer: Viewer, plan: Plan, goal: Goal) -> Plan:
    """Stub the oldest media: down to half of the caps if the cut is deep."""
    view, history = viewer.view(plan), viewer.history
    if not goal.caps or within_caps(view, goal):
        return plan
    if goal.caps.each:
        plan = _uncrowded(viewer, plan, goal, goal.caps.each)
        if within_caps(view := viewer.view(plan), goal):
            return plan
    share = 0.5 if goal.deep else 1
    images = view.total("images") - share * _most_images(view, goal.caps)
    size = view.total("size") - share * goal.caps.size
    reader, edits = StepReader(history, goal.policy.file_tools), dict(plan.edits)
    shown = {item.source for item, _ in view.pieces() if item.source >= history.span(0).stop}
    for step in sorted({history.step_of(index) for index in shown}):
        for place in reader.places(step):
            block, own = place.block, edits.get(place.index, {})
            media = [each.media for each in (block, *block.attachments) if each.media]
            is_whole = place.index in shown and place.position not in own
            if (
                media
                and is_whole
                and max(images, size) > 0
                and not _is_protected(place, history, goal)
            ):
                text = shortened(block, reader.reference(place), goal.links, TEXT_CHARACTERS)
                edits[place.index] = own | {place.position: Edit(Loss.STUBBED, jsonio.utf8(text))}
                images -= len(images_in(block))
                size -= sum(len(each.data) for each in media)
    plan = replace(plan, edits=edits)
    if not within_caps(view := viewer.view(plan), goal):
        raise _too_much(view, goal.caps)
    return plan


def _uncrowded(viewer: Viewer, plan: Plan, goal: Goal, caps: MessageCaps) -> Plan:
    """Stub the blocks that put a message over its caps, unless the user has just sent them."""
    history, edits = viewer.history, dict(plan.edits)
    reader = StepReader(history, goal.policy.file_tools)
    for item, _ in crowded(viewer.view(plan), caps):
        sources = {each.source for each in item.pieces or (item,)} - {ADDED}
        steps = sorted(set(map(history.step_of, sources)))
        places = [p for step in steps for p in reader.places(step) if media_in(p.block)]
        places = [p for p in places if p.position not in edits.get(p.index, ())]
        kept: list[Block] = []
        for place in sorted(
            places,
            key=lambda p: (_is_protected(p, history, goal), p.index, p.position),
            reverse=True,
        ):
            media = media_in(place.block)
            if _is_protected(place, history, goal) or not excess(kept + media, caps):
                kept += media
            else:
                text = shortened(place.block, reader.reference(place), goal.links, TEXT_CHARACTERS)
                stub = Edit(Loss.STUBBED, jsonio.utf8(text))
                edits[place.index] = edits.get(place.index, {}) | {place.position: stub}
    return replace(plan, edits=edits)


def _is_protected(place: Place, history: History, goal: Goal) -> bool:
    is_newest_said = place.block.origin is Origin.USER and place.index in history.spoken[-1:]
    return is_newest_said or place.index in history.span(0) or not may_shorten(place, goal)


def _too_much(view: View, caps: Caps) -> CannotFit:
    for _, problem in crowded(view, caps.each) if caps.each else ():
        return CannotFit("MEDIA_CANNOT_FIT", f"A message that must stay has {problem}. Send less.")
    images, most = view.total("images"), _most_images(view, caps)
    if images > most:
        why = f" if one is over {LARGE_SIDE:,} pixels a side" * (most < caps.images)
        has, takes = f"{images:,} images", f"{most:,}{why}"
    elif len(view.items) > caps.messages:
        has, takes = f"{len(view.items):,} messages", f"{caps.messages:,}"
    else:
        has, takes = human_size(view.total("size")), human_size(caps.size)
    problem = f"What must stay has {has}; the provider takes {takes}. Send less."
    return CannotFit("MEDIA_CANNOT_FIT", problem)
