"""Chooses the blocks of a step that can give way to stubs, and writes the stubs."""

from collections.abc import Iterator

from ctxd.fitting.exchanges import Exchange, Place
from ctxd.fitting.file_use import Access, FileUse
from ctxd.fitting.goal import Goal
from ctxd.fitting.names import foremost
from ctxd.fitting.plan import Edit, Edits, Loss
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.stubs.text import PREVIEW_CHARACTERS, is_stub, output_stub, shortened
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Kind, Origin

# Below these lengths a stub saves too little to be worth the loss.
_SMALL_OUTPUT = 400
_SMALL_TEXT = 1200
_ARGUMENT_CHARACTERS = 200
TEXT_CHARACTERS = 600
# A stub's names get so many characters for the square root of the original's length, up to a cap.
_NAME_CHARACTERS = 20
_MOST_NAME_CHARACTERS = 2000
_SUPERSEDED = "A later read or write of this file replaces it."
_OUTDATED = "The file has changed since."


class StubChooser:
    """Steps must come newest first, since later ones decide what is superseded or still shown."""

    def __init__(self, reader: StepReader, goal: Goal, oversized: int) -> None:
        self._reader = reader
        self._goal = goal
        # The length, in characters, from which an output is too large to keep even when recent.
        self._oversized = oversized
        self._later: dict[str, list[tuple[FileUse, str]]] = {}
        # Names that the window shows, so that no stub need list them.
        self.shown: set[str] = set()
        spoken = reader.history.spoken
        self._newest_spoken = spoken[-1] if spoken else -1

    def keep(self, step: int) -> None:
        """Take note of a step that stays as it is."""
        for place in self._reader.places(step):
            self.shown.update(self._reader.names(place.block.text))
        for exchange in reversed(self._reader.exchanges(step)):
            self._note_files(exchange)

    def thin(self, step: int, standing: Edits) -> Edits:
        """New edits for a step. Blocks that have a `standing` edit are left alone."""
        edits: Edits = {}
        for place, edit in self._stubs(step, standing):
            edits.setdefault(place.index, {})[place.position] = edit
        for place in self._reader.places(step):
            own = edits.get(place.index, {}) | standing.get(place.index, {})
            stub = own.get(place.position)
            text = jsonio.from_utf8(stub.text) if stub else place.block.text
            self.shown.update(self._reader.names(text))
        return edits

    def _stubs(self, step: int, standing: Edits) -> Iterator[tuple[Place, Edit]]:
        def is_free(place: Place) -> bool:
            earlier = standing.get(place.index, {}).get(place.position)
            settled = earlier is not None and earlier.loss is not Loss.SHORTENED
            return not settled and may_shorten(place, self._goal)

        for exchange in reversed(self._reader.exchanges(step)):
            call, output = exchange.call, exchange.output
            if exchange.tool not in self._goal.policy.exempt_tools:
                if call and is_free(call) and (edit := self._arguments(call)):
                    yield call, edit
                elif call:
                    self.shown.update(self._reader.names(call.block.text))
                if output and is_free(output) and (edit := self._output(exchange, output)):
                    yield output, edit
            self._note_files(exchange)
        for place in self._reader.places(step):
            if self._is_bulky(place) and is_free(place):
                yield place, self._shortened(place, Loss.STUBBED, TEXT_CHARACTERS)

    def _is_bulky(self, place: Place) -> bool:
        block = place.block
        if block.media:
            return block.origin is not Origin.USER or place.index < self._newest_spoken
        is_prose = block.kind is Kind.TEXT and block.origin in (Origin.INJECTED, Origin.MODEL)
        return (
            is_prose and len(block.text) > _SMALL_TEXT and not (block.signature or block.ephemeral)
        )

    def _arguments(self, call: Place) -> Edit | None:
        if call.block.signature or len(call.block.text) < 3 * _ARGUMENT_CHARACTERS:
            return None
        edit = self._shortened(call, Loss.STUBBED, _ARGUMENT_CHARACTERS)
        return edit if len(edit.text) < 0.75 * len(call.block.text) else None

    def _output(self, exchange: Exchange, output: Place) -> Edit | None:
        block, links = output.block, self._goal.links
        if len(block.text) < _SMALL_OUTPUT and not block.attachments:
            return None
        reference = self._reader.reference(output)
        if self._is_superseded(exchange, block):
            text = output_stub(exchange, block, reference, links, [], _SUPERSEDED)
            return Edit(Loss.SUPERSEDED, jsonio.utf8(text))
        if exchange.call and exchange.call.block.call_id in self._goal.outdated:
            text = output_stub(exchange, block, reference, links, self._names(block), _OUTDATED)
            return Edit(Loss.SUPERSEDED, jsonio.utf8(text))
        if len(block.text) > self._oversized:
            return self._shortened(output, Loss.OFFLOADED, PREVIEW_CHARACTERS)
        text = output_stub(exchange, block, reference, links, self._names(block))
        return Edit(Loss.STUBBED, jsonio.utf8(text))

    def _shortened(self, place: Place, loss: Loss, characters: int) -> Edit:
        block, reference = place.block, self._reader.reference(place)
        text = shortened(block, reference, self._goal.links, characters, self._names(block))
        return Edit(loss, jsonio.utf8(text))

    def _names(self, block: Block) -> list[str]:
        length = len(block.text)
        room = min(int(_NAME_CHARACTERS * length**0.5), length // 4, _MOST_NAME_CHARACTERS)
        names = foremost(self._reader.names(block.text), room, self.shown)
        self.shown.update(names)
        return names

    def _note_files(self, exchange: Exchange) -> None:
        if exchange.output and not exchange.failed:
            for use in exchange.files:
                if use.access is not Access.EDIT:
                    later = self._later.setdefault(_identity(exchange, use), [])
                    later.append((use, exchange.output.block.text))

    def _is_superseded(self, exchange: Exchange, output: Block) -> bool:
        read = exchange.read
        later = self._later.get(_identity(exchange, read), []) if read else []
        return any(read and _covers(use, text, read, output.text) for use, text in later[-20:])


def may_shorten(place: Place, goal: Goal) -> bool:
    block = place.block
    protected = block.words or block.loads or block.sealed or place.index in goal.pinned
    return not protected and not is_stub(block.text)


def _identity(exchange: Exchange, use: FileUse) -> str:
    """Tools for remote repositories read the same path in different places."""
    places = (exchange.arguments.get(key) for key in ("owner", "repo", "ref", "branch"))
    return f"{use.path} {[place for place in places if place]}"


def _covers(later: FileUse, later_text: str, earlier: FileUse, earlier_text: str) -> bool:
    if later.access is Access.WRITE:
        return True
    if later.first > earlier.first or (later.last and (earlier.last or 2**31) > later.last):
        return False
    # Tools cut long files short, and some answer a repeated read with "unchanged", so what was
    # asked for is no proof of what came back.
    reached = later.first + later_text.count("\n")
    wanted = earlier.first + earlier_text.count("\n")
    slack = (wanted - earlier.first) // 10 if later.last == earlier.last else 0
    return reached >= wanted - slack and len(later_text) >= len(earlier_text) / 2
