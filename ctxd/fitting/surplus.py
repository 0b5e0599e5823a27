"""Keeps a request within a provider's caps on images and bytes, which tokens do not show."""

from msgspec.structs import replace

from ctxd.errors import CannotFit
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Edit, Loss, Plan
from ctxd.fitting.reading import Reading
from ctxd.fitting.stubs import human_size, shortened
from ctxd.fitting.thinning import TEXT_CHARACTERS, may_shorten
from ctxd.fitting.view import View, images_in
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.model import Origin


def within_caps(view: View, goal: Goal) -> bool:
    caps = goal.caps
    return not caps or (view.total("images") <= caps.images and view.total("size") <= caps.size)


def without_surplus(viewer: Viewer, plan: Plan, goal: Goal) -> Plan:
    """Stub the oldest media: down to half of the caps if the cut is deep."""
    view, history = viewer.view(plan), viewer.history
    if not goal.caps or within_caps(view, goal):
        return plan
    share = 0.5 if goal.deep else 1
    images = view.total("images") - share * goal.caps.images
    size = view.total("size") - share * goal.caps.size
    reading, edits = Reading(history, goal.policy.file_tools), dict(plan.edits)
    shown = {item.source for item in view.items if item.source >= history.span(0).stop}
    for step in sorted({history.step_of(index) for index in shown}):
        for place in reading.places(step):
            block, own = place.block, edits.get(place.index, {})
            media = [each.media for each in (block, *block.attachments) if each.media]
            is_newest_said = block.origin is Origin.USER and place.index in history.spoken[-1:]
            is_free = place.index in shown and place.position not in own and not is_newest_said
            if media and is_free and max(images, size) > 0 and may_shorten(place, goal):
                text = shortened(block, reading.reference(place), goal.links, TEXT_CHARACTERS)
                edits[place.index] = own | {place.position: Edit(Loss.STUBBED, jsonio.utf8(text))}
                images -= images_in(block)
                size -= sum(len(each.data) for each in media)
    plan = replace(plan, edits=edits)
    if not within_caps(view := viewer.view(plan), goal):
        left = f"{view.total('images'):,} images in {human_size(view.total('size'))}"
        problem = (
            f"What must stay has {left};"
            f" the provider takes {goal.caps.images} in {human_size(goal.caps.size)}. Send less."
        )
        raise CannotFit("MEDIA_CANNOT_FIT", problem)
    return plan
