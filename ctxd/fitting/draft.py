"""The plan that a cut is working on, and what things weigh under it."""

from collections.abc import Iterable

from msgspec.structs import replace

from ctxd.fitting.exchanges import Place
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Edits, Plan
from ctxd.fitting.viewer import Viewer
from ctxd.messages import jsonio
from ctxd.tokens.counter import lapsed_doubt

CHARACTERS_PER_TOKEN = 3.5


class Draft:
    def __init__(self, viewer: Viewer, plan: Plan, goal: Goal) -> None:
        self.viewer, self.history = viewer, viewer.history
        self.plan, self.goal = plan, goal
        viewer.readings = viewer.readings.renewed()
        self.reader = viewer.reader(goal.policy.file_tools)
        # The newest step, with any reply that the model has only begun.
        self.tail = range(max(1, self.history.newest_answered), self.history.newest_step + 1)
        self.count = viewer.counter.tokenizer.count
        self._blocks: dict[int, tuple[int, ...]] = {}

    @property
    def first_shown_step(self) -> int:
        return self.plan.first_shown_step(self.history)

    def apply(self, batches: Iterable[Edits]) -> None:
        edits = dict(self.plan.edits)
        for batch in batches:
            edits |= {index: edits.get(index, {}) | own for index, own in batch.items()}
        self.plan = replace(self.plan, edits=edits)

    def weight(self, step: int) -> int:
        """A step's share of the allowance: its tokens, with headroom if the goal is cautious."""
        segment, turns = self.viewer.segment(step, self.plan), self.history.turns
        is_past = bool(turns) and self.history.starts[step] <= turns[-1]
        lapsed = is_past * segment.lapsing
        headroom = segment.doubt - lapsed_doubt(lapsed) + is_past * segment.readable
        return segment.tokens - lapsed + headroom * self.goal.cautious

    def block_tokens(self, place: Place) -> int:
        if edit := self.plan.edits.get(place.index, {}).get(place.position):
            return self.count(jsonio.from_utf8(edit.text))
        if place.index not in self._blocks:
            # A result is rendered differently if its call is one of several.
            span = self.history.span(self.history.step_of(place.index))
            costs = self.viewer.counter.messages([self.history.entries[i].message for i in span])
            self._blocks |= {index: cost.blocks for index, cost in zip(span, costs, strict=True)}
        return self._blocks[place.index][place.position]

    def excess(self) -> int:
        return self.viewer.view(self.plan).size(cautious=self.goal.cautious) - self.goal.allowance

    def fits(self) -> bool:
        return self.excess() <= 0
