"""Copies of a host's messages that tell, by `==`, whether a message still has the same JSON."""

from enum import Enum
from functools import lru_cache
from typing import Any

# The fields that hold a tool's own JSON. The model sees the order of the keys in these alone.
_TOOL_JSON = frozenset({"input", "args", "arguments", "response", "json", "output"})


def likeness(value: Any, is_ordered: bool = False) -> Any:
    """Most values stay plain, so that the interpreter compares them without calling back.

    It shares the strings, which then compare by address, so old text is not read again.
    """
    if isinstance(value, dict):
        fields = dict(value)
        for key, item in value.items():
            if type(item) is not str:
                fields[key] = likeness(item, is_ordered or key in _TOOL_JSON)
        return _Ordered(fields) if is_ordered and len(fields) > 1 else fields
    if isinstance(value, list | tuple):
        items = [likeness(item, is_ordered) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, int | float):
        return _Number(value)
    if value is None or isinstance(value, str | bytes | Enum):
        return value
    # Anything else may change unseen, so its likeness equals nothing.
    return _SdkObject(value, is_ordered) if _is_its_fields(value.__class__) else _Unknown()


@lru_cache(1024)
def _is_its_fields(kind: Any) -> bool:
    """Whether it is a Pydantic class whose JSON comes from all of its fields and nothing else.

    Its own code may read anything, and a field that is left out may lead back to the history.
    """
    if not (hasattr(kind, "__pydantic_extra__") and hasattr(kind, "__pydantic_decorators__")):
        return False
    own = kind.__pydantic_decorators__
    has_code = own.computed_fields or own.field_serializers or own.model_serializers
    leaves_out = any(field.exclude for field in kind.model_fields.values())
    return not (has_code or leaves_out or kind.__private_attributes__)


class _Number:
    """Python takes 1, 1.0 and True for equal, and JSON does not."""

    __slots__ = ("_value",)

    def __init__(self, value: float) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return other is self._value or (type(other) is type(self._value) and other == self._value)


class _Ordered:
    __slots__ = ("_fields", "_keys")

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields, self._keys = fields, list(fields)

    def __eq__(self, other: Any) -> bool:
        return bool(self._fields == other) and self._keys == list(other)


class _SdkObject:
    """Comparing its fields takes a small part of the time of dumping them."""

    __slots__ = ("_extra", "_fields", "_kind")

    def __init__(self, value: Any, is_ordered: bool) -> None:
        self._kind, self._fields = type(value), likeness(vars(value), is_ordered)
        self._extra = likeness(value.__pydantic_extra__, is_ordered)

    def __eq__(self, other: Any) -> bool:
        return (
            type(other) is self._kind
            and self._fields == other.__dict__
            and self._extra == other.__pydantic_extra__
        )


class _Unknown:
    def __eq__(self, other: object) -> bool:
        return False
