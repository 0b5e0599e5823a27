import click

from ctxd.client.api import Client


@click.command("export")
@click.argument("conversation")
@click.argument("folder", type=click.Path(file_okay=False), default=".")
def command(conversation: str, folder: str) -> None:
    """Write a whole conversation to a folder.

    FOLDER/CONVERSATION gets its full history and stored output. The default FOLDER is the current
    one.
    """
    with Client() as ctx:
        click.echo(ctx.conversation(conversation).export(folder))
