import click

from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client


@click.command("import")
@click.argument("folder", type=click.Path(exists=True, file_okay=False))
@click.option(
    "--as", "id", metavar="CONVERSATION", default="", help="Its new id. Default: the one it had."
)
@json_option
def command(folder: str, id: str, as_json: bool) -> None:
    """Read back a conversation that `ctxd export` wrote."""
    with Client(timeout=None) as ctx:
        done = ctx.import_conversation(folder, id)
    if as_json:
        print_json(done)
    else:
        counts = f"messages: {done.messages:,}, saved outputs: {done.artifacts:,}"
        click.echo(f"Imported {done.conversation_id}: {counts}.")
