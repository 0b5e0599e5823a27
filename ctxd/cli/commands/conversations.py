from datetime import datetime

import click

from ctxd.cli.listings import all_conversations, all_messages, preview, speaker_of
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client
from ctxd.contract import enum_words
from ctxd.v1 import conversation_pb2 as pb


@click.group("conversations")
def command() -> None:
    """List, pin, fork, undo or delete stored conversations."""


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the conversations."""
    with Client() as ctx:
        every = all_conversations(ctx)
    if as_json:
        print_json(every)
        return
    for each in every.conversations:
        updated = f"{datetime.fromtimestamp(each.update_time):%Y-%m-%d %H:%M}"
        size = f"{each.messages:,} messages\t{each.tokens:,} of {each.budget:,} tokens"
        click.echo(f"{each.id}\t{updated}\t{size}\t{each.model}")


@command.command()
@click.argument("conversation")
@click.option("--in-window", is_flag=True, help="Show what the model sees, not the full history.")
@json_option
def history(conversation: str, in_window: bool, as_json: bool) -> None:
    """Show each message, and what became of it."""
    with Client() as ctx:
        every = all_messages(ctx.conversation(conversation), window=in_window, whole=as_json)
    if as_json:
        print_json(every)
        return
    for each in every.messages:
        label = f"{speaker_of(each):<9} {enum_words(pb.Standing, each.standing):<10}"
        click.echo(f"{each.id:<17} {label} {each.tokens:>7,}  {preview(each.blocks)}")


@command.command()
@click.argument("conversation")
@click.argument("text", required=False)
@click.option("--message", metavar="ID", help="Pin a message, in place of a text.")
def pin(conversation: str, text: str | None, message: str | None) -> None:
    """Keep a text or a message in every later request. Prints the pin's id."""
    with Client() as ctx:
        click.echo(ctx.conversation(conversation).pin(text, message=message))


@command.command()
@click.argument("conversation")
@click.argument("pin")
def unpin(conversation: str, pin: str) -> None:
    """Remove a pin, by its id or its text."""
    with Client() as ctx:
        if not ctx.conversation(conversation).unpin(pin):
            raise click.ClickException("There is no such pin.")


@command.command()
@click.argument("conversation")
@click.argument("new_conversation")
def fork(conversation: str, new_conversation: str) -> None:
    """Copy a conversation, so that the two can go on apart."""
    with Client() as ctx:
        ctx.conversation(conversation).fork(new_conversation)


@command.command()
@click.argument("conversation")
def undo(conversation: str) -> None:
    """Undo the last cut or summary."""
    with Client() as ctx:
        click.echo(f"The window now has {ctx.conversation(conversation).undo().tokens:,} tokens.")


@command.command()
@click.argument("conversation")
def redo(conversation: str) -> None:
    """Take back the last undo."""
    with Client() as ctx:
        click.echo(f"The window now has {ctx.conversation(conversation).redo().tokens:,} tokens.")


@command.command("reset-learning")
@click.argument("conversation")
def reset_learning(conversation: str) -> None:
    """Forget what providers' replies have taught ctxd.

    These are the limits learned from errors, and the corrections to counts learned from usage.
    """
    with Client() as ctx:
        was_reset = ctx.conversation(conversation).reset_learning()
    click.echo("Forgot what it had learned." if was_reset else "It had learned nothing.")


@command.command()
@click.argument("conversation")
def delete(conversation: str) -> None:
    """Erase a conversation for good."""
    with Client() as ctx:
        if not ctx.conversation(conversation).delete():
            raise click.ClickException(f'There is no conversation "{conversation}".')
