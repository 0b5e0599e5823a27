"""Pins: texts and messages that stay in the window word for word."""

from itertools import chain

from msgspec.structs import replace

from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event, Pin
from ctxd.conversations.transition import Transition
from ctxd.errors import InvalidArgument, NotFound, ResourceExhausted
from ctxd.fitting.history import History
from ctxd.fitting.plan import Note, Plan, end_of
from ctxd.fitting.references import message_reference, parse_reference
from ctxd.messages import jsonio
from ctxd.messages.entries import digest
from ctxd.messages.masking import masked
from ctxd.messages.quoting import fenced

MAX_PINS = 1000


def text_pin(snapshot: Snapshot, text: str, name: str = "") -> Pin:
    data = masked(jsonio.utf8(text), snapshot.needles)
    id = digest(digest(name.encode()), data) if name else digest(data)
    return Pin(f"p{id.hex()[:12]}", data, name=name)


def pin_text(snapshot: Snapshot, text: str, name: str = "") -> tuple[Transition | None, str]:
    """Gives the pin's id, as `pin_message` does."""
    if not text.strip():
        raise InvalidArgument("EMPTY_PIN", "A pin needs some text.")
    return _add(snapshot, text_pin(snapshot, text, name))


def pin_message(snapshot: Snapshot, message: str | int) -> tuple[Transition | None, str]:
    index = message_index(snapshot, message)
    entry = snapshot.history.entries[index]
    # The text is sent if the message is not there, as after a switch to another dialect.
    texts = (block.words or fenced(block.text) for block in entry.message.blocks if block.text)
    id = message_reference(snapshot.history.ids[index])
    return _add(snapshot, Pin(id, jsonio.utf8("\n".join(texts)), entry.identity, index))


def unpin(snapshot: Snapshot, id_or_text: str) -> tuple[Transition | None, bool]:
    pins, text = snapshot.properties.pins, text_pin(snapshot, id_or_text).text
    kept = tuple(p for p in pins if id_or_text not in (p.id, p.name or p.id) and p.text != text)
    if kept == pins:
        return None, False
    return Transition(Event.PINS, snapshot, snapshot.with_properties(pins=kept)), True


def message_index(snapshot: Snapshot, message: str | int) -> int:
    """Where a message is in the history, from its id or its index in the host's request."""
    history = snapshot.history
    if isinstance(message, int):
        if message >= 0 and snapshot.last and snapshot.last.turn.echoed:
            problem = (
                "The last request's indexes are not the history's. Use an id or a negative index."
            )
            raise InvalidArgument("AMBIGUOUS_INDEX", problem)
        setup = snapshot.properties.setup
        index = (
            message + len(history) if message < 0 else message - len(setup.leading if setup else ())
        )
    else:
        reference = parse_reference(message)
        found = (
            i for i, id in enumerate(history.ids) if reference and id.startswith(reference.node)
        )
        index = next(found, -1)
    if not 0 <= index < len(history):
        problem = f"The history has no message {message!r}. The system prompt is not part of it."
        raise NotFound("MESSAGE_NOT_FOUND", problem)
    return index


def pinned_entries(history: History, pins: tuple[Pin, ...]) -> dict[str, int]:
    """The index of each pinned message that the model still reads, by the pin's id."""
    found = {}
    for pin in (pin for pin in pins if pin.identity):
        # It has moved if the host has removed or added a message before it.
        for index in chain([pin.index], reversed(range(history.unread, len(history)))):
            if (
                history.unread <= index < len(history)
                and history.entries[index].identity == pin.identity
            ):
                found[pin.id] = index
                break
    return found


def with_pins(plan: Plan, history: History, pins: list[Pin]) -> Plan:
    """The plan with a note for each pin and for no other. A new pin goes at the end."""
    wanted, noted = {pin.id for pin in pins}, {note.pin for note in plan.notes if note.pin}
    shown = noted
    if history.unread and end_of(history) >= history.unread:
        # The provider's summary has taken the place of those before it.
        shown = {note.pin for note in plan.notes if note.pin and note.after >= history.unread}
    if wanted == shown == noted:
        return plan
    kept = tuple(note for note in plan.notes if not note.pin or note.pin in wanted)
    new = (Note(end_of(history), pin.note, pin.id) for pin in pins if pin.id not in shown)
    return replace(plan, notes=(*kept, *new))


def _add(snapshot: Snapshot, pin: Pin) -> tuple[Transition | None, str]:
    pins = snapshot.properties.pins
    for other in pins:
        # A pin keeps its id when a text is erased from it.
        if other.id == pin.id or replace(other, id=pin.id) == pin:
            return None, other.id
    pins = tuple(other for other in pins if not pin.name or other.name != pin.name)
    if len(pins) >= MAX_PINS:
        problem = f"A conversation may have {MAX_PINS:,} pins. Unpin some."
        raise ResourceExhausted("TOO_MANY_PINS", problem)
    return Transition(Event.PINS, snapshot, snapshot.with_properties(pins=(*pins, pin))), pin.id
