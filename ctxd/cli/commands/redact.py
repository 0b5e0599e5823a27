import re

import click

from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client


@click.command("redact", context_settings={"ignore_unknown_options": True})
@click.argument("conversation", required=False)
@click.argument("message", required=False)
@click.option("--secret", "text", help="A text to erase everywhere; - reads standard input.")
@click.option("--only-here", is_flag=True, help="Erase it from CONVERSATION alone.")
@click.option("--allow", "allowed", help="A text that was erased by mistake, to stop masking.")
@json_option
def command(
    conversation: str | None,
    message: str | None,
    text: str | None,
    only_here: bool,
    allowed: str | None,
    as_json: bool,
) -> None:
    """Erase a secret or a message for good.

    Give --secret to erase a text wherever it stands. Or give CONVERSATION and MESSAGE to erase that
    message and all that was derived from it. MESSAGE is an id that `ctxd context grep` or `ctxd
    conversations history` shows, or an index: -1 is the last message.

    \b
    Examples:
      ctxd redact --secret - < leaked-key.txt
      ctxd redact task-42 7
    """
    if allowed is not None:
        if conversation or only_here or text is not None:
            raise click.UsageError("--allow applies everywhere, and takes nothing else.")
        with Client(timeout=None) as ctx:
            erased = ctx.allow_text(_given(allowed))
    elif text is not None and not message and (conversation or not only_here):
        with Client(timeout=None) as ctx:
            erased = ctx.erase_text(_given(text), only_in=(conversation or "") * only_here)
    elif text is None and conversation and message:
        chosen = int(message) if re.fullmatch(r"-?\d{1,9}", message) else message
        with Client() as ctx:
            erased = ctx.conversation(conversation).redact(chosen, only_here=only_here)
    else:
        raise click.UsageError("Give CONVERSATION and MESSAGE, or --secret.")
    if as_json:
        print_json(erased)
    elif allowed is not None:
        click.echo("That text is no longer masked.")
    elif erased.conversation_ids:
        what = ", ".join(erased.erased_ids) if text is None else "the text"
        click.echo(f"Erased {what} from {', '.join(erased.conversation_ids)}.")
    else:
        click.echo("It was erased already." if text is None else "No conversation holds that text.")


def _given(text: str) -> str:
    return click.open_file("-", encoding="utf-8-sig").read() if text == "-" else text
