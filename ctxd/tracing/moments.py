"""Names a revision as a user would: by what made it, and by the turn that it is or follows."""

from bisect import bisect_right
from typing import TYPE_CHECKING

from msgspec import Struct

from ctxd.conversations.state import Event
from ctxd.store import conversations as stored

if TYPE_CHECKING:
    from sqlalchemy import Connection


class Moment(Struct, frozen=True):
    revision: int
    kind: str
    turn_number: int


def moments(connection: "Connection", key: int, revisions: set[int]) -> dict[int, Moment]:
    found = [
        each for number in revisions if (each := stored.read_revision(connection, key, number))
    ]
    turns = stored.numbers_of(connection, key, Event.TURN) if found else []
    return {r.revision: Moment(r.revision, r.kind, bisect_right(turns, r.revision)) for r in found}
