"""Names the argument of the wrong type, which protobuf's own errors do not."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from inspect import signature
from typing import Any, get_args, get_type_hints

import msgspec


def wrong_argument(
    method: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> str | None:
    """Slow, so ask only once a call has failed."""
    hints: dict[str, Any] = get_type_hints(method)
    for options in get_args(hints.pop("options", None)):
        hints |= get_type_hints(options)
    given = dict(zip(signature(method).parameters, args, strict=False), **kwargs)
    for name, value in given.items():
        # msgspec raises TypeError for the hints that it cannot check.
        with suppress(TypeError):
            try:
                msgspec.convert(value, hints.get(name, Any))
            except msgspec.ValidationError as error:
                problem = str(error).replace("null", "None")
                return f"{method.__name__}() cannot take this {name}. {problem}."
    return None
