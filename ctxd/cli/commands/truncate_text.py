from typing import IO, Any

import click

from ctxd.cli import inputs
from ctxd.cli.numbers import POSITIVE, TOKENS
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client
from ctxd.contract import enum_words
from ctxd.v1.text_pb2 import TruncationReason


@click.command("truncate-text")
@inputs.file_argument
@click.option("--model", "-m", help="The model whose tokenizer, limits and policy apply.")
@click.option("--provider", help="The provider, if the model's name does not begin with it.")
@click.option(
    "--max-tokens", type=TOKENS, help="The most tokens. Default: the setting text.max_tokens."
)
@click.option(
    "--max-lines", type=POSITIVE, help="The most lines. Default: the setting text.max_lines."
)
@click.option("--system-prompt", default="", help="Text that opens a header above the lines.")
@click.option("--working-directory", default="", help="A folder to name in the header.")
@click.option("--privilege-level", default="", help='A level to name in the header, like "root".')
@json_option
def command(file: IO[bytes], as_json: bool, **options: Any) -> None:
    """Keep the newest lines of terminal or log text.

    Without FILE, it reads standard input. The lines go to standard output, and a report to standard
    error.
    """
    with Client() as ctx:
        fitted = ctx.truncate_text(inputs.read_text(file, errors="replace"), **options)
    if as_json:
        print_json(fitted)
        return
    click.echo(fitted.text.encode(), nl=False)
    if fitted.was_truncated:
        reason = enum_words(TruncationReason, fitted.reason).replace("_", " ")
        lines = f"{fitted.kept_lines:,} of {fitted.original_lines:,} lines"
        tokens = f"{fitted.kept_tokens:,} of {fitted.original_tokens:,} tokens"
        click.echo(f"Kept {lines} and {tokens} ({reason}).", err=True)
