"""Indexes the window's calls by id and by file name, a step at a time as the history grows."""

from collections import defaultdict

from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Options
from ctxd.fitting.exchanges import Exchange, exchanges
from ctxd.fitting.file_use import FileTools, FileUse


def calls_of(snapshot: Snapshot) -> "Calls":
    calls = snapshot.memo(Calls, Calls)
    calls.catch_up(snapshot)
    return calls


class Calls:
    def __init__(self) -> None:
        self._options: Options | None = None
        self._tools = FileTools()
        self._head, self._length, self._steps = b"", 0, 0
        self._first = 0
        # Each call with the index of its entry.
        self.by_id: defaultdict[str, list[tuple[int, Exchange]]] = defaultdict(list)
        self.by_name: defaultdict[str, list[tuple[int, Exchange, FileUse]]] = defaultdict(list)

    def catch_up(self, snapshot: Snapshot) -> None:
        history, setup = snapshot.history, snapshot.properties.setup
        # A turn's options may declare the host's own file tools.
        if setup and setup.options != self._options:
            self._options, self._tools = setup.options, snapshot.target().policy.file_tools
            self._head = b""
        # Hidden steps are not read, unless an undo brings them back.
        plan = snapshot.plan
        first = min([plan.first_shown_step(history), *map(history.step_of, plan.spared_steps)])
        if first < self._first:
            self._head = b""
        if history.head == self._head:
            return
        if not history.has(self._length - 1, self._head):
            self.by_id.clear()
            self.by_name.clear()
            self._steps = self._first = first if plan.hidden else 0
        for step in range(self._steps, history.newest_step + 1):
            for exchange in exchanges(history, step, self._tools):
                self._add(exchange)
        # The newest step may yet get its results, and is looked at again.
        self._head, self._length, self._steps = history.head, len(history), history.newest_step

    def _add(self, exchange: Exchange) -> None:
        place = exchange.call or exchange.output
        if not place:
            return
        named = self.by_id[place.block.call_id]
        if named and named[-1][0] == place.index:
            named.pop()
        named.append((place.index, exchange))
        if exchange.output and not exchange.failed:
            for use in exchange.files:
                name = use.path.replace("\\", "/").rpartition("/")[2]
                self.by_name[name].append((place.index, exchange, use))
