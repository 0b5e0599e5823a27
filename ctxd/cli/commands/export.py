import click

from ctxd.client.api import Client


@click.command("export")
@click.argument("conversation")
@click.argument("folder", type=click.Path(file_okay=False), default=".")
def command(conversation: str, folder: str) -> None:
    """Write a conversation, with its full history and saved output, to FOLDER/CONVERSATION."""
    with Client() as ctx:
        click.echo(ctx.conversation(conversation).export(folder))
