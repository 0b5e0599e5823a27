"""Splits a text into its JSON values: one, or one on each line."""

import json
import re
from typing import Any, NamedTuple

from ctxd.errors import InvalidArgument, ResourceExhausted
from ctxd.limits import MAX_LOG_LINES
from ctxd.logs.text import decoded, pasting_mistake
from ctxd.messages import jsonio

# Files that were joined with `cat` keep their byte-order marks.
_GAP = re.compile("[ \t\r\n\ufeff]*")


class Records(NamedTuple):
    values: list[Any]
    # Why the last line could not be read, if it has no line end: its writer may not have finished.
    unfinished: InvalidArgument | None = None


def records_of(name: str, text: str) -> Records:
    jsonio.check_values(text)
    decoder = json.JSONDecoder(parse_constant=jsonio.refuse_constant)
    values: list[Any] = []
    position = 0
    while (position := _after_gap(text, position)) < len(text):
        if len(values) == MAX_LOG_LINES:
            problem = f"{name} has more than {MAX_LOG_LINES:,} lines of JSON. Split it."
            raise ResourceExhausted("TOO_MANY_LINES", problem, limit=MAX_LOG_LINES)
        try:
            value, position = decoder.raw_decode(text, position)
        except RecursionError:
            raise jsonio.too_deep() from None
        except ValueError as error:
            broken = _broken(name, text, position, error)
            if values and text.find("\n", position) < 0:
                return Records(values, broken)
            raise broken from None
        values.append(value)
    return Records(values)


def only_value(name: str, data: bytes) -> Any:
    """Of a file that must hold exactly one."""
    values, unfinished = records_of(name, decoded(name, data))
    if unfinished:
        raise unfinished
    if len(values) != 1:
        problem = "holds several JSON values, not one" if values else "is empty"
        raise InvalidArgument("MALFORMED_JSON", f"{name} {problem}.")
    return values[0]


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _usual_mistake(text: str, at: int) -> str:
    if text.startswith(("//", "/*", "#"), at):
        return "JSON has no comments"
    if text.startswith(("]", "}"), at) and text[:at].rstrip().endswith(","):
        return "remove the comma before the bracket"
    return pasting_mistake(text, at)


def _broken(name: str, text: str, start: int, error: ValueError) -> InvalidArgument:
    if not isinstance(error, json.JSONDecodeError):
        line = text.count("\n", 0, start) + 1
        problem = f"{name} is not valid JSON, in the value that starts at line {line}: {error}."
        return InvalidArgument("MALFORMED_JSON", problem)
    # A line that breaks off is noticed only at its end, or where the next one starts.
    end = text.find("\n", start)
    following = _after_gap(text, end) if end >= 0 else -1
    is_cut = end - text.endswith("\r", 0, end) <= error.pos <= following and text[
        following : following + 2
    ] in ("", '{"')
    if is_cut or error.pos == len(text):
        end = len(text[: end if is_cut else None].rstrip())
        error = json.JSONDecodeError("it breaks off", text, end)
    elif cause := _usual_mistake(text, error.pos):
        error = json.JSONDecodeError(cause, text, error.pos)
    place = f"line {error.lineno}, column {error.colno}"
    problem = f"{name} is not valid JSON at {place}: {error.msg.removesuffix(' at')}."
    return InvalidArgument("MALFORMED_JSON", problem)
