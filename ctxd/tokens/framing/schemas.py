"""Reads JSON Schemas, which may have any shape at all."""

from collections.abc import Container
from typing import Any

from ctxd.errors import InvalidArgument
from ctxd.limits import MAX_JSON_DEPTH
from ctxd.messages.dialects.parts import peek
from ctxd.messages.jsonio import check_depth, loads
from ctxd.messages.model import Json

# References may double a schema at each level, and chain without end.
_MAX_CHARACTERS = 200_000
_MAX_DEPTH = 60


def members(schema: Any) -> Json:
    return peek(schema, "properties", dict)


def resolved(schema: Any) -> Any:
    """The schema with each definition written out where it is used, except inside itself."""
    definitions = peek(schema, "$defs", dict) | peek(schema, "definitions", dict)
    written = 0

    def expand(value: Any, within: tuple[str, ...], depth: int) -> Any:
        nonlocal written
        written += 1 + (len("".join(value)) if isinstance(value, dict) else 0)
        if depth > _MAX_DEPTH:
            return None
        if isinstance(value, list):
            return [expand(item, within, depth + 1) for item in value]
        if not isinstance(value, dict):
            written += len(str(value))
            return value
        name = peek(value, "$ref", str).rpartition("/")[2]
        if name in definitions and name not in within and written < _MAX_CHARACTERS:
            value = peek(definitions, name, dict) | {k: v for k, v in value.items() if k != "$ref"}
            within = (*within, name)
        return {
            key: expand(item, within, depth + 1)
            for key, item in value.items()
            if depth or key not in ("$defs", "definitions")
        }

    return expand(schema, (), 0) if definitions else schema


def arguments(text: str) -> Json:
    """A call's arguments by name. Free text, or JSON that the model broke, is one argument."""
    try:
        value = loads(text or "{}")
        if isinstance(value, dict):
            if len(text) > MAX_JSON_DEPTH:
                check_depth(value)
            return value
    except InvalidArgument:
        pass
    return {"input": text}


def pruned(schema: Any, keywords: Container[str]) -> Any:
    """The schema with only these keywords, at every level."""
    if isinstance(schema, list):
        return [pruned(option, keywords) for option in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {
        key: value for key, value in schema.items() if key in keywords and value not in ([], None)
    }
    for key in kept.keys() & {"items", "prefixItems", "anyOf", "any_of", "oneOf", "allOf"}:
        kept[key] = pruned(kept[key], keywords)
    for key in kept.keys() & {"properties", "$defs", "definitions"}:
        kept[key] = {name: pruned(item, keywords) for name, item in peek(kept, key, dict).items()}
    return kept
