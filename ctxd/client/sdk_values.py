"""What providers' SDKs take as arguments besides JSON, as the JSON that they would send."""

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any, TypeVar, get_origin

from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio

T = TypeVar("T")

# The types of the values that mean "leave this out". Each SDK has its own copy of one of them.
_LEFT_OUT = frozenset({"NotGiven", "Omit", "Unset", "UnsetType", "ellipsis"})


def request_of(arguments: dict[str, Any]) -> dict[str, Any]:
    """The request that an SDK makes of its arguments, at the top level."""
    body = {key: value for key, value in arguments.items() if not _is_left_out(value)}
    if _is_class(kind := body.get("response_format")):
        body["response_format"] = {"type": "json_schema", "json_schema": _named_schema(kind)}
    if _is_class(kind := body.get("output_format")):
        body["output_format"] = {"type": "json_schema", "schema": kind}
    if _is_class(kind := body.get("text_format")):
        text = as_json(jsonio.copied, body.get("text"))
        response = {"format": {"type": "json_schema"} | _named_schema(kind)}
        body["text"] = text | response if isinstance(text, dict) else response
        del body["text_format"]
    return body


def arguments_of(fitted: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
    """A fitted request, with the host's own objects in each field that ctxd left as it was."""
    sent = as_json(jsonio.copied, request_of(arguments))
    kept = {key: value for key, value in arguments.items() if key in fitted or key not in sent}
    return kept | {key: value for key, value in fitted.items() if sent.get(key, ...) != value}


def as_json(convert: Callable[[object], T], value: object) -> T:
    """Only a value that `convert` refuses is searched for what an SDK would translate."""
    try:
        try:
            return convert(value)
        except TypeError:
            return convert(_translated(value))
    except RecursionError:
        raise jsonio.too_deep() from None
    except TypeError as error:
        raise InvalidArgument("MALFORMED_REQUEST", f"The body is not JSON: {error}.") from None


def _translated(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _translated(item) for key, item in value.items() if not _is_left_out(item)}
    if isinstance(value, list | tuple):
        return list(map(_translated, value))
    return _schema(value) if _is_class(value) else value


def _is_left_out(value: object) -> bool:
    return type(value).__name__ in _LEFT_OUT


def _is_class(value: object) -> bool:
    """A class, or a type such as `list[Recipe]`."""
    return isinstance(value, type) or (callable(value) and get_origin(value) is not None)


def _named_schema(kind: Any) -> dict[str, Any]:
    return {"name": kind.__name__, "schema": as_json(_schema, kind), "strict": True}


@lru_cache(64)
def _schema(kind: Any) -> Any:
    try:
        # The SDKs that take a class bring Pydantic with them.
        return import_module("pydantic").TypeAdapter(kind).json_schema()
    except Exception as error:
        raise TypeError(f"Pydantic gives no schema for its class {kind.__name__}") from error
