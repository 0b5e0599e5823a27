"""A command-line option for each field of `FitOptions`, so that a new field needs no code here."""

import json
from collections.abc import Callable
from typing import Any

import click
import msgspec
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from ctxd.cli import inputs
from ctxd.cli.numbers import POSITIVE
from ctxd.client.bodies import MoreOptions
from ctxd.contract import enum_words
from ctxd.v1.report_pb2 import FitOptions

_Command = Callable[..., None]


def fit_options(command: _Command) -> _Command:
    """Pass the command's keyword arguments through `given` to the client."""
    for name in reversed(MoreOptions.__annotations__):
        field = FitOptions.DESCRIPTOR.fields_by_name[name]
        flag, help = name.replace("_", "-"), f"As `{name}` of prepare."
        if field.type == FieldDescriptor.TYPE_BOOL:
            flag += f"/--no-{flag}" * field.has_presence
        command = click.option(f"--{flag}", name, help=help, **_kind_of(field))(command)
    return inputs.window_option(inputs.max_output_option(command))


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


def _kind_of(field: FieldDescriptor) -> dict[str, Any]:
    if field.enum_type:
        enum = EnumTypeWrapper(field.enum_type)
        words = [enum_words(enum, number) for number in enum.values() if number]
        return {"type": click.Choice(words, case_sensitive=False)}
    if field.type == FieldDescriptor.TYPE_BOOL:
        return {"is_flag": True, "default": None}
    if field.message_type:
        return {"type": _json_object, "metavar": "JSON"}
    if field.message_type:
        return {"type": json.loads, "metavar": "JSON"}
    kinds = {FieldDescriptor.TYPE_INT32: POSITIVE, FieldDescriptor.TYPE_DOUBLE: click.FLOAT}
    return {"type": kinds.get(field.type, click.STRING), "multiple": field.is_repeated}


def _json_object(text: str) -> dict[str, Any]:
    return msgspec.json.decode(text, type=dict[str, Any])
