"""Looks into the steps of a history, once each, for the time of one cut."""

from msgspec import Struct

from ctxd.fitting.exchanges import Exchange, Place, exchanges, places
from ctxd.fitting.file_use import FileTools
from ctxd.fitting.history import History
from ctxd.fitting.names import names_in
from ctxd.fitting.references import block_reference


class Readings(Struct):
    """What one cut has read. The next looks at many of the same steps and files again."""

    # What the reading depends on besides the steps.
    basis: object = None
    # By step, each with the step's stamp.
    exchanges: dict[int, tuple[object, list[Exchange]]] = {}
    names: dict[str, dict[str, float]] = {}


class StepReader:
    def __init__(self, history: History, tools: FileTools, earlier: Readings | None = None) -> None:
        self.history = history
        self._tools = tools
        self.readings = Readings((tools.declared, history.habits.host))
        self._earlier = earlier if earlier and earlier.basis == self.readings.basis else Readings()

    def exchanges(self, step: int) -> list[Exchange]:
        read, stamp = self.readings.exchanges, self.history.stamps[step]
        if step not in read:
            earlier = self._earlier.exchanges.get(step)
            is_same = earlier is not None and earlier[0] is stamp
            found = (
                earlier[1] if earlier and is_same else exchanges(self.history, step, self._tools)
            )
            read[step] = stamp, found
        return read[step][1]

    def names(self, text: str) -> dict[str, float]:
        read = self.readings.names
        if text not in read:
            read[text] = self._earlier.names.get(text) or names_in(text)
        return read[text]

    def places(self, step: int) -> list[Place]:
        return list(places(self.history, step))

    def reference(self, place: Place) -> str:
        return block_reference(self.history.ids[place.index], place.position)
