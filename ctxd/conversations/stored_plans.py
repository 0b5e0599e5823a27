"""A plan as the store has it: without the text of pins, and as a change from the plan before it."""

from typing import TYPE_CHECKING

from msgspec import msgpack
from msgspec.structs import replace

from ctxd.conversations.state import Pin
from ctxd.fitting.plan import Plan
from ctxd.store import plans

if TYPE_CHECKING:
    from sqlalchemy import Connection

# The next turn takes this note out.
_UNPINNED = Pin("", b"(unpinned)").note


def encoded(plan: Plan) -> bytes:
    """A pin's text is stored only with the pin, so that unpinning leaves no copy."""
    notes = tuple(replace(note, text=b"") if note.pin else note for note in plan.notes)
    return msgpack.encode(replace(plan, notes=notes))


def read_plan(
    connection: "Connection", key: int, id: int, pins: tuple[Pin, ...]
) -> tuple[Plan, plans.PlanHeader, plans.PlanRun | None]:
    """Id zero is the empty plan that every conversation starts with."""
    if not id:
        return Plan(), plans.FIRST_PLAN, None
    header, run = plans.read(connection, key, id)
    return with_texts_of(pins, msgpack.decode(run.data, type=Plan)), header, run


def with_texts_of(pins: tuple[Pin, ...], plan: Plan) -> Plan:
    """The note of any other pin gets a placeholder."""
    texts = {pin.id: pin.note for pin in pins}
    notes = tuple(
        replace(note, text=texts.get(note.pin, _UNPINNED)) if note.pin else note
        for note in plan.notes
    )
    return replace(plan, notes=notes)
