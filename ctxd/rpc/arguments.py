"""Checks that many handlers share."""

from google.protobuf.message import Message

from ctxd.errors import InvalidArgument
from ctxd.limits import MAX_ID_LENGTH


def checked_id(value: str, name: str) -> str:
    """An id that a host chose."""
    if not 0 < len(value) <= MAX_ID_LENGTH or not value.isprintable():
        problem = f"{name} must be 1 to {MAX_ID_LENGTH} printable characters."
        raise InvalidArgument("INVALID_ID", problem, field=name)
    return value


def optional_id(value: str, name: str) -> str:
    return value and checked_id(value, name)


def check_not_negative(message: Message, *fields: str) -> None:
    for name in fields:
        if getattr(message, name) < 0:
            raise InvalidArgument("INVALID_NUMBER", f"{name} may not be negative.", field=name)
