"""Looks into the steps of a history, once each, for the time of one cut."""

from functools import cache

from ctxd.fitting.exchanges import Exchange, Place, exchanges, places
from ctxd.fitting.file_use import FileTools
from ctxd.fitting.history import History
from ctxd.fitting.names import names_in
from ctxd.fitting.references import block_reference


class StepReader:
    def __init__(self, history: History, tools: FileTools) -> None:
        self.history = history
        self._tools = tools
        self._exchanges: dict[int, list[Exchange]] = {}
        self.names = cache(names_in)

    def exchanges(self, step: int) -> list[Exchange]:
        if step not in self._exchanges:
            self._exchanges[step] = exchanges(self.history, step, self._tools)
        return self._exchanges[step]

    def places(self, step: int) -> list[Place]:
        return list(places(self.history, step))

    def reference(self, place: Place) -> str:
        return block_reference(self.history.ids[place.index], place.position)
