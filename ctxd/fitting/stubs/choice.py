"""Tells which blocks of a step can give way to stubs, and writes the stubs.

A call's arguments and the model's own text never do: a model imitates what it seems to have
written, and would copy the marker into a file.
"""

from collections.abc import Iterator

from msgspec import Struct

from ctxd.fitting.exchanges import Exchange, Place
from ctxd.fitting.goal import Goal
from ctxd.fitting.names import foremost
from ctxd.fitting.plan import Edit, Edits, Loss
from ctxd.fitting.previews import PREVIEW_CHARACTERS
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.stubs.text import is_receipt, is_stub, output_stub, shortened
from ctxd.messages import jsonio
from ctxd.messages.model import Kind, Origin

# Below these lengths a stub saves too little to be worth the loss.
_SMALL_OUTPUT = 400
_SMALL_TEXT = 1200
TEXT_CHARACTERS = 600
# A stub's names get so many characters for the square root of the output's length, up to a cap.
_NAME_CHARACTERS, _MOST_NAME_CHARACTERS = 10, 1000
SUPERSEDED = "A later read or write of this file replaces it."
OUTDATED = "The file has changed since."


# An entry, and a block in it.
At = tuple[int, int]


class Bulk(Struct, frozen=True, eq=False):
    """A block that can give way: an output, an image, or a long text of the host's."""

    place: Place
    exchange: Exchange | None = None

    @property
    def at(self) -> At:
        return self.place.index, self.place.position


class Stubs:
    def __init__(self, reader: StepReader, goal: Goal, oversized: int) -> None:
        self._reader = reader
        self._goal = goal
        # The length, in characters, from which an output gets a preview.
        self._oversized = oversized
        spoken = reader.history.spoken
        self._newest_spoken = spoken[-1] if spoken else -1
        self._mentioned: set[str] = set()

    def bulk(self, step: int, standing: Edits) -> Iterator[Bulk]:
        """Blocks that have a `standing` stub are left alone."""
        for exchange in self._reader.exchanges(step):
            if (output := exchange.output) and exchange.tool not in self._goal.policy.exempt_tools:
                is_large = len(output.block.text) >= _SMALL_OUTPUT or output.block.attachments
                if is_large and self._is_free(output, standing):
                    yield Bulk(output, exchange)
        for place in self._reader.places(step):
            if self._is_bulky(place) and self._is_free(place, standing):
                yield Bulk(place)

    def stub(self, bulk: Bulk, why: str = "") -> Edit:
        """`why` says what has overtaken a read."""
        block, exchange, links = bulk.place.block, bulk.exchange, self._goal.links
        reference = self._reader.reference(bulk.place)
        if not exchange:
            loss, text = Loss.STUBBED, shortened(block, reference, links, TEXT_CHARACTERS)
        elif why:
            loss, text = Loss.SUPERSEDED, output_stub(exchange, block, reference, links, [], why)
        elif len(block.text) > self._oversized and not exchange.read:
            loss, text = Loss.OFFLOADED, shortened(block, reference, links, PREVIEW_CHARACTERS)
        else:
            names = [] if exchange.read or is_receipt(exchange) else self._names(block.text)
            loss, text = Loss.STUBBED, output_stub(exchange, block, reference, links, names)
        return Edit(loss, jsonio.utf8(text))

    def _is_free(self, place: Place, standing: Edits) -> bool:
        earlier = standing.get(place.index, {}).get(place.position)
        settled = earlier is not None and earlier.loss is not Loss.SHORTENED
        return not settled and may_shorten(place, self._goal)

    def _is_bulky(self, place: Place) -> bool:
        block = place.block
        if block.media:
            return block.origin is not Origin.USER or place.index < self._newest_spoken
        is_hosts = block.kind is Kind.TEXT and block.origin is Origin.INJECTED
        return is_hosts and len(block.text) > _SMALL_TEXT and not block.ephemeral

    def _names(self, text: str) -> list[str]:
        room = min(len(text) // 4, int(_NAME_CHARACTERS * len(text) ** 0.5), _MOST_NAME_CHARACTERS)
        names = foremost(self._reader.names(text), room, self._mentioned) if room else []
        self._mentioned.update(names)
        return names


def may_shorten(place: Place, goal: Goal) -> bool:
    block = place.block
    # A stub repeats what the user typed inside an output, which may be most of it.
    is_typed = block.words and (
        block.origin is Origin.USER or 2 * len(block.words) > len(block.text)
    )
    protected = is_typed or block.loads or block.sealed or place.index in goal.pinned
    return not protected and not is_stub(block.text)
