from typing import IO, Any

import click

from ctxd.cli.conversation import conversation_option
from ctxd.cli.inputs import file_argument
from ctxd.cli.numbers import COUNT
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client
from ctxd.offload.names import ContentKind


@click.command("offload")
@file_argument
@conversation_option
@click.option("--tool", default="", help="The tool that made it, which chooses the threshold.")
@click.option("--description", default="", help="A few words that name it for the model.")
@click.option(
    "--kind",
    type=click.Choice([kind.value for kind in ContentKind]),
    default="artifact",
    help="A tool's output (the default), messages, or reference material.",
)
@click.option("--threshold", type=COUNT, help="Store it only if it has more bytes than this.")
@json_option
def command(file: IO[bytes], conversation: str, as_json: bool, **options: Any) -> None:
    """Store a tool's large output, and print a preview for the model.

    The preview has an id, with which `ctxd context` reads the rest. Small output is printed as it
    is. Without FILE, it reads standard input.

    \b
    Example:
      pytest | ctxd offload --tool bash --conversation task-42
    """
    # The command that feeds the pipe may take any time.
    with Client(timeout=None) as ctx:
        saved = ctx.conversation(conversation).offload(file, **options)
    if as_json:
        print_json(saved)
    else:
        click.echo(saved.text.encode(), nl=bool(saved.id or saved.warning))
    if saved.warning:
        click.echo(f"ctxd: {saved.warning}", err=True)
