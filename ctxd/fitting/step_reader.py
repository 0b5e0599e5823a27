"""Looks into the steps of a history, once each."""

from msgspec import Struct

from ctxd.fitting.exchanges import Exchange, Place, exchanges, places
from ctxd.fitting.file_use import FileTools
from ctxd.fitting.history import History
from ctxd.fitting.names import names_in
from ctxd.fitting.references import block_reference


class Readings(Struct):
    """What has been read since the last cut began. Later turns look at much of it again."""

    # What the reading depends on besides the steps.
    basis: object = None
    # By step, each with the step's stamp.
    exchanges: dict[int, tuple[object, list[Exchange]]] = {}
    names: dict[str, dict[str, float]] = {}
    earlier: "Readings | None" = None

    def renewed(self) -> "Readings":
        """For a new cut. What neither it nor the last one asks for is then forgotten."""
        return Readings(self.basis, earlier=Readings(self.basis, self.exchanges, self.names))


class StepReader:
    def __init__(self, history: History, tools: FileTools, known: Readings | None = None) -> None:
        """It adds to the `known` readings, if they were made in the same way."""
        self.history = history
        self._tools = tools
        basis = (tools.declared, history.habits.host)
        self.readings = known if known and known.basis == basis else Readings(basis)
        self._earlier = self.readings.earlier or self.readings

    def exchanges(self, step: int) -> list[Exchange]:
        stamp = self.history.stamps[step]
        found = self.readings.exchanges.get(step) or self._earlier.exchanges.get(step)
        if not found or found[0] is not stamp:
            found = stamp, exchanges(self.history, step, self._tools)
        self.readings.exchanges[step] = found
        return found[1]

    def names(self, text: str) -> dict[str, float]:
        read = self.readings.names
        if text not in read:
            known = self._earlier.names
            read[text] = known[text] if text in known else names_in(text)
        return read[text]

    def places(self, step: int) -> list[Place]:
        return places(self.history, step)

    def reference(self, place: Place) -> str:
        return block_reference(self.history.ids[place.index], place.position)
