"""The files that users hand to commands. The daemon reads what is in them."""

from typing import IO

import click

from ctxd.cli.numbers import TOKENS
from ctxd.client.api import Client
from ctxd.client.bodies import DIALECTS
from ctxd.contract import enum_words
from ctxd.limits import MAX_REQUEST_BYTES
from ctxd.logs.text import check_size, decoded
from ctxd.v1.log_pb2 import ReadLogResponse
from ctxd.v1.message_pb2 import Dialect

file_argument = click.argument("file", type=click.File("rb"), default="-")
model_option = click.option("--model", "-m", help="The model. Default: the one in the request.")
dialect_option = click.option(
    "--dialect",
    type=click.Choice(DIALECTS, case_sensitive=False),
    metavar="DIALECT",
    help=f"The request's format: {', '.join(DIALECTS)}. Default: told from its content.",
)
window_option = click.option(
    "--window", type=TOKENS, help="The context window, such as 32000 or 32k. Default: the model's."
)
max_output_option = click.option(
    "--max-output", type=TOKENS, help="Tokens to leave free for the reply."
)


def name_of(file: IO[bytes]) -> str:
    return "Standard input" if file.name == "<stdin>" else click.format_filename(file.name)


def read_bytes(file: IO[bytes]) -> bytes:
    data = file.read(MAX_REQUEST_BYTES + 1)
    check_size(name_of(file), len(data))
    return data


def read_text(file: IO[bytes], errors: str = "strict") -> str:
    return decoded(name_of(file), read_bytes(file), errors)


def read_log(
    ctx: Client,
    file: IO[bytes],
    model: str | None,
    dialect: str | None,
    *,
    count_only: bool = False,
) -> ReadLogResponse:
    """What was left out of the file goes to stderr."""
    log = ctx.read_log(read_bytes(file), name_of(file), model, dialect, count_only=count_only)
    for note in log.notes:
        click.echo(note, err=True)
    return log


def read_body(
    ctx: Client, file: IO[bytes], model: str | None, dialect: str | None
) -> tuple[bytes, str]:
    """The file as a request, and its dialect."""
    log = read_log(ctx, file, model, dialect)
    return log.body, enum_words(Dialect, log.dialect).replace("_", "-")
