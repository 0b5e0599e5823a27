import re

import click

from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client


@click.command("redact", context_settings={"ignore_unknown_options": True})
@click.argument("conversation")
@click.argument("message")
@click.option("--only-here", is_flag=True, help="Leave it in forks and grantees.")
@json_option
def command(conversation: str, message: str, only_here: bool, as_json: bool) -> None:
    """Erase a message and all that was derived from it, for good.

    MESSAGE is an id that `ctxd context grep` or `ctxd conversations history` shows, or an index:
    -1 is the last message.
    """
    chosen = int(message) if re.fullmatch(r"-?\d{1,9}", message) else message
    with Client() as ctx:
        erased = ctx.conversation(conversation).redact(chosen, only_here=only_here)
    if as_json:
        print_json(erased)
    elif erased.erased_ids:
        click.echo(
            f"Erased {', '.join(erased.erased_ids)} from {', '.join(erased.conversation_ids)}."
        )
    else:
        click.echo("It was erased already.")
