"""Keeps a request within a provider's caps on messages, images and bytes."""

from msgspec.structs import replace

from ctxd.errors import CannotFit
from ctxd.fitting.goal import Caps, Goal
from ctxd.fitting.plan import Edit, Loss, Plan
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.stubs.choice import TEXT_CHARACTERS, may_shorten
from ctxd.fitting.stubs.text import human_size, shortened
from ctxd.fitting.view import LARGE_SIDE, View, images_in
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.model import Origin


def within_caps(view: View, goal: Goal) -> bool:
    caps = goal.caps
    if not caps:
        return True
    images = view.total("images")
    return (
        len(view.items) <= caps.messages
        and view.total("size") <= caps.size
        and (images <= caps.beside_large_image or images <= _most_images(view, caps))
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
    share = 0.5 if goal.deep else 1
    images = view.total("images") - share * _most_images(view, goal.caps)
    size = view.total("size") - share * goal.caps.size
    reader, edits = StepReader(history, goal.policy.file_tools), dict(plan.edits)
    shown = {item.source for item in view.items if item.source >= history.span(0).stop}
    for step in sorted({history.step_of(index) for index in shown}):
        for place in reader.places(step):
            block, own = place.block, edits.get(place.index, {})
            media = [each.media for each in (block, *block.attachments) if each.media]
            is_newest_said = block.origin is Origin.USER and place.index in history.spoken[-1:]
            is_free = place.index in shown and place.position not in own and not is_newest_said
            if media and is_free and max(images, size) > 0 and may_shorten(place, goal):
                text = shortened(block, reader.reference(place), goal.links, TEXT_CHARACTERS)
                edits[place.index] = own | {place.position: Edit(Loss.STUBBED, jsonio.utf8(text))}
                images -= len(images_in(block))
                size -= sum(len(each.data) for each in media)
    plan = replace(plan, edits=edits)
    if not within_caps(view := viewer.view(plan), goal):
        raise _too_much(view, goal.caps)
    return plan


def _too_much(view: View, caps: Caps) -> CannotFit:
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
