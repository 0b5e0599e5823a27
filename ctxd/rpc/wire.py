"""Parses a request. Two bytes can become a hundred, so a large one has its fields counted first."""

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from ctxd.errors import InvalidArgument, ResourceExhausted
from ctxd.limits import MAX_REQUEST_BYTES, MAX_VALUES
from ctxd.messages.jsonio import too_many_values
from ctxd.pacing import give_way

_VARINT, _DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def is_large(data: bytes) -> bool:
    return len(data) > 2 * MAX_VALUES


def parse(kind: Descriptor, data: bytes) -> Message:
    if len(data) > MAX_REQUEST_BYTES:
        raise ResourceExhausted.too_large()
    try:
        if is_large(data):
            _count_fields(kind, data)
            give_way(len(data))
        message = GetMessageClass(kind).FromString(data)
        give_way(len(data))
        return message
    except (DecodeError, LookupError):
        problem = f"The request is not a valid {kind.name}, or is nested too deeply."
        raise InvalidArgument("MALFORMED_REQUEST", problem) from None


def _count_fields(kind: Descriptor, data: bytes) -> None:
    left, messages = MAX_VALUES, [(kind, 0, len(data))]
    while messages:
        kind, at, end = messages.pop()
        fields = kind.fields_by_number
        while at < end:
            if (left := left - 1) < 0:
                raise too_many_values()
            tag, at = _varint(data, at)
            if tag & 7 == _DELIMITED:
                size, at = _varint(data, at)
                if size and (field := fields.get(tag >> 3)) and field.message_type:
                    messages.append((field.message_type, at, at + size))
                at += size
            else:
                at = _varint(data, at)[1] if tag & 7 == _VARINT else at + _FIXED_BYTES[tag & 7]


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while (byte := data[at]) > 127:
        if shift > 63:
            raise DecodeError
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1
