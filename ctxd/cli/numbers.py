"""Types for options that become an int32."""

import re
from typing import Any

import click

_MOST = 2**31 - 1
_SCALES = {"k": 1000, "m": 1_000_000}


class _Integer(click.ParamType[int]):
    """Its range shows in an error, but not in the help, where it would say nothing of use."""

    name = "integer"

    def __init__(self, least: int) -> None:
        self._range = click.IntRange(least, _MOST)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        return self._range.convert(click.INT.convert(value, param, ctx), param, ctx)


class _Tokens(_Integer):
    """It also takes "32k" and "1.5M", as windows are usually named."""

    name = "tokens"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if found := re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([km])", str(value).strip().lower()):
            value = round(float(found[1]) * _SCALES[found[2]])
        return super().convert(value, param, ctx)


TOKENS = _Tokens(1)
POSITIVE, COUNT, INDEX = _Integer(1), _Integer(0), _Integer(-_MOST - 1)
