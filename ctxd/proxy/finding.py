"""Finds the conversation of a request that names none.

A line is one agent's run of requests, and its tip is the last mark that it has sent. A request that
continues a tip belongs to that line. Any other goes with the longest stored history that it shares.
Two lines that are both alive never keep one conversation, since each would undo the other's plan:
one of them gets a fork.
"""

import secrets
import time
from typing import NamedTuple

from ctxd.engine.engine import Engine
from ctxd.proxy.base_urls import BaseUrl
from ctxd.store import tips
from ctxd.store.tips import Found, Tip


class Place(NamedTuple):
    conversation: str
    # The tip that the request moves on.
    tip: Tip | None = None
    is_new: bool = False


class Finder:
    def __init__(self, engine: Engine, base_url: BaseUrl, hint: bytes) -> None:
        self._engine, self._base_url, self._hint = engine, base_url, hint
        self._tenant = base_url.caller.tenant

    def place(self, marks: list[bytes], length: int) -> Place:
        """`length` is that of the request's history."""
        if named := self._base_url.binding.conversation:
            with self._engine.database.reading() as connection:
                tip = tips.of_conversation(connection, self._tenant, named, self._base_url.id)
            return Place(named, tip)
        found = self._nearest(marks) if marks else None
        if not found:
            return Place(self._new_id(), is_new=True)
        tip, id, is_current = found
        continues = tip.node in marks
        if tip.hint != self._hint or (continues and not is_current):
            # From the line's own last turn, whatever another has done there since.
            return self._parted_from(id, tip.revision if continues else 0)
        if continues:
            # Another base URL keeps its tip, and with it its right to list the conversation.
            return Place(id, tip if tip.base_url == self._base_url.id else None)
        # A rewind or an edit. A shorter history with no hint may be that of another agent, which
        # only began in the same way, and must not take the conversation from a line that is ahead.
        with self._engine.conversations.open(self._tenant, id) as snapshot:
            may_be_another = not self._hint and length < len(snapshot.history)
        return self._parted_from(id) if may_be_another and self._has_decisions(id) else Place(id)

    def _nearest(self, marks: list[bytes]) -> Found | None:
        with self._engine.database.reading() as connection:
            # A turn has one reply more than the last, and a retry or a side question has none.
            newest = marks[-2:]
            found = tips.at_either(connection, self._tenant, self._hint, newest[0], newest[-1])
            if not any(each.tip.hint == self._hint for each in found):
                found = tips.opening_with(connection, self._tenant, self._hint, marks[0])
                own = [each for each in found if self._hint and each.tip.hint == self._hint]
                found = own or found
                keys = {each.tip.conversation for each in found}
                keys = tips.longest_holders(connection, keys, marks) if len(keys) > 1 else keys
                found, newest = [each for each in found if each.tip.conversation in keys], marks
        depths = {mark: depth for depth, mark in enumerate(newest)}

        def closeness(each: Found) -> tuple[bool, int, bool, bool]:
            same_url = each.tip.base_url == self._base_url.id
            depth = depths.get(each.tip.node, -1)
            return each.tip.hint == self._hint, depth, each.is_current, same_url

        return max(found, key=closeness, default=None)

    def _parted_from(self, id: str, revision: int = 0) -> Place:
        new_id = self._new_id()
        if self._has_decisions(id):
            self._engine.conversations.fork(self._tenant, id, new_id, revision=revision)
        return Place(new_id)

    def _has_decisions(self, id: str) -> bool:
        """Whether a fork would carry over anything that the request itself does not hold."""
        with self._engine.conversations.open(self._tenant, id) as snapshot:
            properties = snapshot.properties
            has_erased = properties.redactions or properties.erased.needles
            return bool(snapshot.state.plan or properties.pins or has_erased)

    def _new_id(self) -> str:
        """In a list, which is by id, those of one group stand together and in order of time."""
        began = time.strftime("%Y%m%d-%H%M%S", time.localtime(self._engine.clock()))
        name = self._base_url.binding.group.partition(" ")[0][:40] or "proxy"
        return f"{name}-{began}-{secrets.token_hex(4)}"
