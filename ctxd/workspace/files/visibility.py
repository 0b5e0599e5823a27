"""Finds a read in the history, and whether the model can still see it."""

from bisect import bisect_left
from collections.abc import Iterator

from ctxd.conversations.snapshot import Snapshot
from ctxd.fitting.exchanges import Exchange, Place, places
from ctxd.fitting.file_use import Access
from ctxd.fitting.stubs.text import is_stub
from ctxd.messages.model import Kind
from ctxd.workspace.files.calls import calls_of
from ctxd.workspace.files.model import MENTIONS, WRITES, HistoryPoint, Read


class Visibility:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def now(self) -> HistoryPoint:
        history = self._snapshot.history
        # Not the last node: hosts take reminders out of their last message in the next turn.
        node = history.ids[-2] if len(history) > 1 else b""
        return HistoryPoint(self._snapshot.revision + 1, len(history), node)

    def has(self, moment: HistoryPoint) -> bool:
        """Whether the history has only grown since."""
        history = self._snapshot.history
        is_same = not moment.node or history.has(moment.length - 2, moment.node)
        return is_same and len(history) >= moment.length

    def earlier_call(self, root: str, path: str, read: Read) -> int | None:
        """The entry of a matching call in the window: a host may record a read after its turn."""
        shown = (i for i, e in self._matches(root, path, read) if self._shows_call(e, read))
        return max(shown, default=None)

    def calls(self, root: str, path: str, read: Read) -> list[Exchange]:
        """The call that made a read and, if the host named none, its later repeats."""
        if read.call_id:
            # Some models use an id again and again.
            named = calls_of(self._snapshot).by_id.get(read.call_id, [])
            later = [exchange for index, exchange in named if index >= read.moment.length]
            return later[:1] or [exchange for _, exchange in named[-1:]]
        matches = list(self._matches(root, path, read))
        later = [exchange for index, exchange in matches if index >= read.moment.length]
        earlier = [exchange for index, exchange in matches if index == read.earlier_call]
        return later or (earlier if self.has(read.moment) else [])

    def call_id(self, root: str, path: str, read: Read) -> str:
        """The id of the read's call, or empty if other calls have that id too."""
        if spot := read.spot:
            history = self._snapshot.history
            named = calls_of(self._snapshot).by_id.get(read.call_id, ())
            start = history.starts[history.step_of(spot.index)]
            is_reused = history.used_before(read.call_id, start) or any(
                index > spot.index for index, _ in named
            )
            return read.call_id if history.has(spot.index, spot.node) and not is_reused else ""
        calls = self.calls(root, path, read)
        id = calls[0].call.block.call_id if calls and calls[0].call else ""
        return id if len(calls_of(self._snapshot).by_id.get(id, ())) == 1 else ""

    def shows(self, root: str, path: str, read: Read) -> bool:
        snapshot, history, length = self._snapshot, self._snapshot.history, read.moment.length
        if spot := read.spot:
            is_shown = history.has(spot.index, spot.node) and snapshot.shows(
                spot.index, spot.position
            )
            return is_shown and not is_stub(
                history.entries[spot.index].message.blocks[spot.position].text
            )
        if calls := self.calls(root, path, read):
            return any(self._shows_call(exchange, read) for exchange in calls)
        if read.earlier_call is not None and self.has(read.moment):
            return False  # Its call is hidden.
        if len(history) == length:
            # It comes with the next turn, unless the host has gone back to before it.
            return snapshot.state.history_revision < read.moment.revision
        if read.call_id or not self.has(read.moment):
            return False
        if read.source in MENTIONS:
            later = history.spoken[bisect_left(history.spoken, length) :]
            index = later[0] if later else length
            blocks = history.entries[index].message.blocks
            return all(snapshot.shows(index, position) for position in range(len(blocks)))
        step = min(bisect_left(history.starts, length, 1), history.newest_step)
        if snapshot.plan.hides(history.starts[step], history):
            return False
        return all(
            self._shows_whole(place)
            for place in places(history, step)
            if place.block.kind is not Kind.REASONING
        )

    def _shows_call(self, exchange: Exchange, read: Read) -> bool:
        """What the model wrote is in the call, and what it read is in the output."""
        ends = (exchange.call, exchange.output)
        place = (ends[0] or ends[1]) if read.source in WRITES else (ends[1] or ends[0])
        return bool(place and self._shows_whole(place))

    def _shows_whole(self, place: Place) -> bool:
        """A host may have put a preview in the history."""
        return self._snapshot.shows(place.index, place.position) and not is_stub(place.block.text)

    def _matches(self, root: str, path: str, read: Read) -> Iterator[tuple[int, Exchange]]:
        if read.source in MENTIONS:
            return
        for index, exchange, use in calls_of(self._snapshot).by_name.get(
            path.rpartition("/")[2], ()
        ):
            same_access = (use.access is Access.READ) != (read.source in WRITES)
            lines = Read(read.source, use.first, use.last or 0)
            # A host that names no lines may still have read only some.
            same_lines = read.is_whole or lines.covers(read)
            if same_access and same_lines and _is_same_file(root, path, use.path):
                yield index, exchange


def _is_same_file(root: str, path: str, called: str) -> bool:
    called = called.replace("\\", "/")
    if root and called.startswith(f"{root}/"):
        return called == f"{root}/{path}"
    # The agent may see the workspace under another root, as in a container.
    is_absolute = called.startswith("/") or called[1:3] == ":/"
    return called == path or (is_absolute and called.endswith(f"/{path}"))
