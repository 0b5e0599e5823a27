"""A past turn beside the one before it, with what it cost."""

from collections.abc import Iterator

from msgspec import Struct, msgpack

from ctxd.conversations.learning import UsageReport
from ctxd.conversations.past import PastTurn, past_turn
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.errors import NotFound
from ctxd.fitting.plan import Plan
from ctxd.messages.frame import Frame
from ctxd.store import conversations as stored


class Difference(Struct, frozen=True):
    # The turn before's plan, as far as it applies to this turn's history.
    plan: Plan
    added: int = 0
    removed: int = 0
    restored: int = 0
    frame: tuple[str, ...] = ()


class Review(Struct, frozen=True):
    revision: int
    number: int
    time: float
    past: PastTurn
    usage: UsageReport | None
    # None if either turn cannot be rebuilt.
    difference: Difference | None


def review(now: Snapshot, revision: int, number: int) -> Review:
    """By revision if one is given, else by number. With neither, the last turn."""
    with now.database.reading() as connection:
        turns = stored.numbers_of(connection, now.key, Event.TURN)
        if revision:
            number = turns.index(revision) + 1 if revision in turns else 0
        elif number <= 0:
            number = len(turns) + 1 + (number or -1)
        found = 0 < number <= len(turns) and stored.read_revision(
            connection, now.key, turns[number - 1]
        )
        if not found:
            problem = f'The conversation "{now.id}" has no such turn. It has {len(turns):,}.'
            raise NotFound("TURN_NOT_FOUND", problem)
        usages = stored.revisions_of(connection, now.key, Event.USAGE)
    later = (each.detail for each in usages if each.revision > found.revision)
    reports = (msgpack.decode(detail, type=UsageReport) for detail in later)
    usage = next((each for each in reports if each.turn == found.revision), None)
    earlier = past_turn(now, turns[number - 2]) if number > 1 else None
    past = past_turn(now, found.revision)
    return Review(found.revision, number, found.created, past, usage, _difference(earlier, past))


def _difference(earlier: PastTurn | None, past: PastTurn) -> Difference | None:
    if not (new := past.snapshot):
        return None
    if not earlier:
        return Difference(Plan(), len(new.history))
    if not (old := earlier.snapshot):
        return None
    shared = new.history.shared_with(old.history)
    applies = old.plan.hidden <= shared and new.history.starts_step(old.plan.hidden)
    restored = {i for i in _lost(old) - _lost(new) if i < shared}
    knows_frames = earlier.marking and past.marking
    return Difference(
        old.plan.within(shared) if applies else new.plan,
        len(new.history) - shared,
        len(old.history) - shared,
        len(restored),
        tuple(_frame_changes(old.target().frame, new.target().frame)) if knows_frames else (),
    )


def _lost(snapshot: Snapshot) -> set[int]:
    return {*snapshot.plan.hidden_entries(snapshot.history), *snapshot.plan.edits}


def system_text(frame: Frame) -> str:
    return "\n\n".join(block.text for message in frame.system for block in message.blocks)


def _frame_changes(old: Frame, new: Frame) -> Iterator[str]:
    if system_text(old) != system_text(new):
        yield "system prompt"
    if old.tools != new.tools:
        yield "tools"
    named = {*new.dialect.system_keys, *new.dialect.tool_keys}
    for key in sorted((old.fields.keys() | new.fields.keys()) - named):
        if old.fields.get(key) != new.fields.get(key):
            yield key
