"""Offers the older steps: each with stubs for its outputs, those outputs, and steps with a guide.

Steps stay from the newest back, without a gap. Only a recent one, or one that loaded a guide, can
stay on its own.
"""

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cache, partial

from ctxd.fitting.choice import worth
from ctxd.fitting.choice.guides import guide_name, loads_a_guide, messages_since
from ctxd.fitting.choice.selection import Piece, pooled
from ctxd.fitting.draft import CHARACTERS_PER_TOKEN, Draft
from ctxd.fitting.plan import Edit, Edits
from ctxd.fitting.stubs.choice import At, Bulk, Stubs
from ctxd.messages import jsonio
from ctxd.messages.model import Kind

# Rough sizes of a stub and of what frames a block, in tokens.
_STUB, _FRAMING = 50, 10


class StepOffers:
    def __init__(
        self, draft: Draft, stubs: Stubs, reads: Mapping[At, str], first_recent: int
    ) -> None:
        """`reads` are the outputs that a copy stands for, each with what has overtaken it."""
        self._draft, self._stubs, self._reads = draft, stubs, reads
        self._now = draft.history.newest_step
        self._first_recent = first_recent
        self.bulk = cache(lambda step: list(stubs.bulk(step, draft.plan.edits)))
        self._stub = cache(self._write_stub)
        self.steps: dict[int, Piece] = {}
        self.guides: dict[int, Piece] = {}
        self.outputs: dict[At, Piece] = {}

    def offer_guides(self, steps: Iterable[int]) -> Iterator[Piece]:
        """The newest step for each guide, and for each tool that the host has exempted."""
        draft, exempt = self._draft, self._draft.goal.policy.exempt_tools
        newest = {
            guide_name(exchange): step
            for step in steps
            for exchange in draft.reader.exchanges(step)
            if step and (loads_a_guide(exchange) or exchange.tool in exempt)
        }
        for step in sorted(set(newest.values()), reverse=True):
            others = (bulk for bulk in self.bulk(step) if not _is_guide(bulk))
            tokens = draft.weight(step) - sum(map(self.saving, others))
            value = worth.of_guide(messages_since(draft.history, step), tokens)
            self.guides[step] = Piece(value, partial(int, tokens))
            yield self.guides[step]

    def offer_steps(self, steps: range, room: float) -> Iterator[Piece]:
        sizes: dict[int, float] = {}
        for step in reversed(steps):
            size = self._rough_size(step)
            # A recent step with a huge call goes alone, and leaves the other recent ones.
            if size > room and step >= self._first_recent:
                continue
            if step < self._first_recent and len(sizes) < steps.stop - 1 - step:
                break
            sizes[step] = size
            if (room := room - size / 2) < 0:
                break
        own = [self._worth(worth.STEP, step, size) for step, size in sizes.items()]
        newer = None
        for step, value in zip(sizes, pooled(own, list(sizes.values())), strict=True):
            newer = self.steps[step] = Piece(value, partial(self._thinned, step), newer)
            yield newer
            yield from self._offer_outputs(step)

    def edits(self, steps: Iterable[int], guides: Container[int], whole: Container[At]) -> Edits:
        edits: Edits = {}
        for step in steps:
            for bulk in self.bulk(step):
                if bulk.at not in whole and not (step in guides and _is_guide(bulk)):
                    edits.setdefault(bulk.place.index, {})[bulk.place.position] = self._stub(bulk)
        return edits

    def saving(self, bulk: Bulk) -> int:
        stub = self._draft.count(jsonio.from_utf8(self._stub(bulk).text))
        return self._draft.block_tokens(bulk.place) - stub

    def _offer_outputs(self, step: int) -> Iterator[Piece]:
        own = self.steps[step]
        for bulk in self.bulk(step):
            is_copied = bulk.at in self._reads and step < self._first_recent
            if not (is_copied or (step in self.guides and _is_guide(bulk))):
                block = bulk.place.block
                tokens = len(block.text) / CHARACTERS_PER_TOKEN
                if block.media or block.attachments:
                    tokens = self._draft.block_tokens(bulk.place)
                value = min(own.worth, self._worth(worth.OUTPUT, step, tokens))
                self.outputs[bulk.at] = Piece(value, partial(self.saving, bulk), own)
                yield self.outputs[bulk.at]

    def _worth(self, weight: float, step: int, tokens: float) -> float:
        is_recent = step >= self._first_recent
        return worth.of_step_part(weight, self._now - step, tokens, is_recent=is_recent)

    def _rough_size(self, step: int) -> float:
        edits, stubbed = self._draft.plan.edits, {bulk.at for bulk in self.bulk(step)}
        return sum(
            _STUB
            if (place.index, place.position) in stubbed
            or place.position in edits.get(place.index, ())
            else _FRAMING + len(place.block.text) / CHARACTERS_PER_TOKEN
            for place in self._draft.reader.places(step)
            if place.block.kind is not Kind.REASONING
        )

    def _thinned(self, step: int) -> int:
        return self._draft.weight(step) - sum(map(self.saving, self.bulk(step)))

    def _write_stub(self, bulk: Bulk) -> Edit:
        return self._stubs.stub(bulk, self._reads.get(bulk.at, ""))


def _is_guide(bulk: Bulk) -> bool:
    """Some hosts answer a call for a skill with one line, and inject its text after that."""
    return loads_a_guide(bulk.exchange) if bulk.exchange else not bulk.place.block.media
