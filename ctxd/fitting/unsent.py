"""Makes room where the provider holds the history, so that only new entries can give way."""

from msgspec.structs import replace

from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Edit, Loss, Plan
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.stubs.choice import may_shorten
from ctxd.fitting.stubs.text import shortened
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.messages.model import Kind

# With less of the allowance left than this, the history is too long and not the outputs.
_LEAST_ROOM = 0.25


def with_outputs_shortened(viewer: Viewer, plan: Plan, goal: Goal, unsent: range) -> Plan | None:
    """The unsent outputs take half of the room that is left. None if that is too little to use."""
    history = viewer.history
    reader = StepReader(history, goal.policy.file_tools)
    places = [
        place
        for place in reader.places(history.newest_step)
        if place.index in unsent
        and place.block.kind is Kind.TOOL_RESULT
        and may_shorten(place, goal)
    ]
    texts = [place.block.text for place in places]
    tokens = sum(viewer.counter.tokenizer.count_many(texts))
    uncut = replace(plan, edits={i: own for i, own in plan.edits.items() if i not in unsent})
    room = goal.allowance - viewer.view(uncut).size(cautious=goal.cautious) + tokens
    if not tokens or room < _LEAST_ROOM * goal.allowance:
        return None
    cap = sum(map(len, texts)) * room // (2 * tokens * len(places))
    edits = dict(uncut.edits)
    for place in (place for place in places if len(place.block.text) > cap):
        text = shortened(place.block, reader.reference(place), goal.links, cap)
        stub = Edit(Loss.SHORTENED, jsonio.utf8(text))
        edits[place.index] = edits.get(place.index, {}) | {place.position: stub}
    return replace(plan, edits=edits)
