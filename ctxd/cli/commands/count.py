from typing import IO

import click

from ctxd.cli import inputs
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client
from ctxd.contract import enum_words
from ctxd.v1.report_pb2 import Accuracy


@click.command("count")
@inputs.file_argument
@inputs.model_option
@inputs.dialect_option
@click.option("--text", "as_text", is_flag=True, help="Count the file as text, even if it is JSON.")
@json_option
def command(
    file: IO[bytes], model: str | None, dialect: str | None, as_text: bool, as_json: bool
) -> None:
    """Count the tokens of a request, an agent's log or a text.

    FILE may also be a list of messages. Without FILE, it reads standard input.

    \b
    Examples:
      ctxd count request.json
      ctxd count notes.md --model gpt-5
    """
    with Client() as ctx:
        count = (
            ctx.count_text(inputs.read_text(file), model)
            if as_text
            else inputs.read_log(ctx, file, model, dialect, count_only=True).count
        )
    if as_json:
        print_json(count)
    else:
        accuracy = enum_words(Accuracy, count.accuracy)
        click.echo(f"{count.tokens} tokens ({accuracy}, {count.tokenizer})")
