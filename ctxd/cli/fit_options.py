"""The options of `prepare`, for the commands that fit many requests."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click
import msgspec

from ctxd.cli import inputs
from ctxd.cli.numbers import TOKENS
from ctxd.client.bodies import MoreOptions

_Command = Callable[..., None]

HELP = {
    "budget": "The most tokens that a request may have. It overrides --window and --max-output.",
    "economy": "Also cut a request that fits, when that makes the conversation cheaper.",
    "cache": "Add the markers that switch on the provider's prompt cache.",
    "shorten_user_text": "Shorten a user's message that cannot fit (the default), or refuse it.",
    "exempt_tools": "A tool whose output a cut never replaces with a link. Repeat it for more.",
    "read_tools": "A tool that reads a file, if ctxd does not know it. Repeat it for more.",
    "write_tools": "The same for a tool that writes a whole file.",
    "edit_tools": "The same for a tool that changes part of a file.",
    "conventions": "How your host marks tool output and its own text in the user's messages.",
}


def fit_options(command: _Command) -> _Command:
    """Pass the command's keyword arguments through `given` to the client."""
    for name, kind in reversed(MoreOptions.__annotations__.items()):
        flag = name.replace("_", "-")
        flags = f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}"
        command = click.option(flags, name, help=HELP[name], **_KINDS[kind])(command)
    return inputs.window_option(inputs.max_output_option(command))


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, ())}


def _json_object(text: str) -> dict[str, Any]:
    return msgspec.json.decode(text, type=dict[str, Any])


_KINDS: dict[object, dict[str, Any]] = {
    bool: {"default": None},
    int: {"type": TOKENS},
    Sequence[str]: {"multiple": True, "metavar": "TOOL"},
    Mapping[str, Sequence[str]]: {"type": _json_object, "metavar": "JSON"},
}
