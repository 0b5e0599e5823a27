from typing import IO

import click

from ctxd.cli import inputs
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client
from ctxd.contract import enum_words
from ctxd.v1.model_pb2 import ErrorKind


@click.command("classify-error")
@inputs.file_argument
@click.option("--status", type=click.IntRange(100, 599), help="The HTTP status.")
@json_option
def command(file: IO[bytes], status: int | None, as_json: bool) -> None:
    """Say whether a provider's error means that a request was too long.

    FILE holds the error's text or JSON. Without FILE, it reads standard input.
    """
    with Client() as ctx:
        error = ctx.classify_error(inputs.read_text(file, errors="replace"), status)
    if as_json:
        print_json(error)
        return
    names = ("limit", "requested")
    figures = [f"{name} {getattr(error, name):,}" for name in names if getattr(error, name)]
    click.echo("; ".join([enum_words(ErrorKind, error.kind), *figures]))
