"""Lists settings by dotted key, whatever sections there are."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

from ctxd.settings.schema import Settings
from ctxd.settings.tables import Key, Table

# Free text may be a path, an endpoint or a prompt. These types cannot be.
_PUBLIC = inspect.BoolType | inspect.IntType | inspect.FloatType | inspect.NoneType
_CHOICES = inspect.EnumType | inspect.LiteralType


class Setting(NamedTuple):
    key: Key
    value: Any
    # Whether the file sets it.
    is_set: bool
    # Whether a network caller may see it.
    is_public: bool


def entries(settings: Settings, table: Table) -> Iterator[Setting]:
    """Every setting in force. Of a table that the user names, only the keys that it sets."""
    return _entries(inspect.type_info(Settings), msgspec.to_builtins(settings), table, (), False)


def is_path(name: str) -> bool:
    """The name of a local model is often its path."""
    return name.startswith(("/", "~", ".")) or "\\" in name or ":/" in name


def _entries(
    kind: inspect.Type, value: Any, given: Any, key: Key, named: bool
) -> Iterator[Setting]:
    if isinstance(kind, inspect.Metadata):
        kind = kind.type
    if isinstance(kind, inspect.StructType):
        children = {field.encode_name: field.type for field in kind.fields}
    elif isinstance(kind, inspect.DictType):
        children = dict.fromkeys(value, kind.value_type)
        named = named or isinstance(kind.value_type, inspect.StructType)
    else:
        if given is not None or not named:
            yield Setting(
                key, value, given is not None, _is_public(kind) and not any(map(is_path, key))
            )
        return
    for name, child in children.items():
        yield from _entries(child, value[name], (given or {}).get(name), (*key, name), named)


def _is_public(kind: inspect.Type) -> bool:
    if isinstance(kind, inspect.UnionType):
        return all(map(_is_public, kind.types))
    return isinstance(kind, _PUBLIC | _CHOICES)
