"""What a handle has sent, so that its next turn can leave that out."""

from itertools import compress, count
from operator import ne
from typing import Any, NamedTuple

from ctxd.client.sdk_values import as_json
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.messages import jsonio
from ctxd.v1.message_pb2 import Continuation

# The fields that hold a tool's own JSON. The model sees the order of the keys in these alone.
_TOOL_JSON = frozenset({"input", "args", "arguments", "response", "json", "output"})
# It leaves room for the options. Past it, the whole history goes in pieces.
_MAX_CONTINUATION_BYTES = MAX_REQUEST_BYTES - 2**20


class SentHistory(NamedTuple):
    """A copy of a turn's history, which the daemon has too."""

    request_id: str
    key: str
    entries: list[Any]
    # For each entry, a value that equals only what has the same JSON.
    strict: list[Any]


class Frozen(NamedTuple):
    """A copy of a body that nothing the host does later can change."""

    whole: dict[str, Any]
    # Its shorter form, if it continues the last one; and the strict entries that both open with.
    continuation: Continuation | None
    kept: list[Any]

    def history(self, request_id: str, key: str) -> SentHistory:
        entries = self.whole[key]
        new = map(_strict, entries[len(self.kept) :])
        return SentHistory(request_id, key, entries, [*self.kept, *new])


def frozen(body: dict[str, Any], last: SentHistory | None) -> Frozen:
    """Only new entries are copied: copying all would set off the host's full garbage collections.

    Copies share their strings, which then compare by address, so old text is not read again.
    """
    if not (last and isinstance(entries := body.get(last.key), list)):
        return Frozen(as_json(jsonio.copied, body), None, [])
    kept = _agreement(entries, last.strict)
    rest = as_json(jsonio.copied, body | {last.key: entries[kept:]})
    if not kept:
        return Frozen(rest, None, [])
    data = as_json(jsonio.dumps, rest)
    is_small = len(data) <= _MAX_CONTINUATION_BYTES
    return Frozen(
        rest | {last.key: last.entries[:kept] + rest[last.key]},
        Continuation(request_id=last.request_id, kept=kept, body=data) if is_small else None,
        last.strict[:kept],
    )


def _agreement(entries: list[Any], strict: list[Any]) -> int:
    for index in compress(count(), map(ne, strict, entries)):
        # An SDK's object equals its copy only once it is plain too.
        if strict[index] != as_json(jsonio.copied, entries[index]):
            return index
    return min(len(strict), len(entries))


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


def _strict(value: Any, is_ordered: bool = False) -> Any:
    """Most values stay plain, so that the interpreter compares them without calling back."""
    if isinstance(value, dict):
        fields = value.copy()
        for key, item in value.items():
            if type(item) is not str:
                fields[key] = _strict(item, is_ordered or key in _TOOL_JSON)
        return _Ordered(fields) if is_ordered and len(fields) > 1 else fields
    if isinstance(value, list | tuple):
        items = [_strict(item, is_ordered) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return _Number(value) if isinstance(value, int | float) else value
