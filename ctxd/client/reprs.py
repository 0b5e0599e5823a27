"""One line for the `repr` of a reply. Protobuf's own has every field of every message in it."""

from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

_LINE = 200
_TEXT = 40


def shorten_reprs() -> None:
    """For each message of ctxd's that has been imported. `str` still gives all of it."""
    for kind in Message.__subclasses__():
        if kind.DESCRIPTOR.file.package == "ctxd.v1":
            kind.__repr__ = _one_line  # type: ignore[method-assign,assignment]


def _one_line(message: Message) -> str:
    line = f"<{message.DESCRIPTOR.name}"
    for field, value in message.ListFields():
        shown = f" {field.name}={_value(field, value)}"
        if len(line) + len(shown) > _LINE:
            return f"{line} ...>"
        line += shown
    return f"{line}>"


def _value(field: FieldDescriptor, value: Any) -> str:
    if field.is_repeated:
        return f"[{len(value):,} {'item' if len(value) == 1 else 'items'}]"
    if field.message_type:
        return f"<{field.message_type.name}>"
    if field.enum_type and (known := field.enum_type.values_by_number.get(value)):
        return str(known.name)
    if isinstance(value, str | bytes) and len(value) > _TEXT:
        return f"{value[:_TEXT]!r}..."
    return repr(value)
