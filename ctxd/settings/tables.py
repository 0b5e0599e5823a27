"""Nested tables, and the dotted keys that name their values."""

import json
import re
import tomllib
from collections.abc import Iterator
from typing import Any

from ctxd.errors import InvalidArgument
from ctxd.limits import MAX_ID_LENGTH

Table = dict[str, Any]
Key = tuple[str, ...]

TENANTS = "tenants"


def merged(*layers: Table) -> Table:
    """Later layers win, key by key."""
    result: Table = {}
    for layer in layers:
        for name, value in layer.items():
            both_tables = isinstance(value, dict) and isinstance(result.get(name), dict)
            result[name] = merged(result[name], value) if both_tables else value
    return result


def leaves(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """Every value that is not a table."""
    if isinstance(value, dict):
        for name, child in value.items():
            yield from leaves(child, (*key, name))
    else:
        yield key, value


def dotted(key: Key) -> str:
    quoted = (
        n if re.fullmatch(r"[\w-]+", n, re.A) else json.dumps(n, ensure_ascii=False) for n in key
    )
    return ".".join(quoted)


def parse_key(text: str) -> Key:
    try:
        if len(text) > 2 * MAX_ID_LENGTH:
            raise ValueError
        [(key, _)] = leaves(tomllib.loads(f"[{text}]\nend = 0"))
    except ValueError:
        problem = 'A key is dotted, as in TOML: size.mode, or models."gpt-4.1".window.'
        raise InvalidArgument("INVALID_SETTING", problem) from None
    return key[:-1]
