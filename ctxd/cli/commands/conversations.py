from datetime import datetime

import click

from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client
from ctxd.contract import enum_words
from ctxd.messages.quoting import one_line
from ctxd.v1 import conversation_pb2 as pb
from ctxd.v1.message_pb2 import Role


@click.group("conversations")
def command() -> None:
    """List stored conversations, and pin, fork, undo or delete."""


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the conversations."""
    with Client() as ctx:
        every = page = ctx.conversations()
        while page.next_page_token:
            page = ctx.conversations(page_token=page.next_page_token)
            every.conversations.extend(page.conversations)
    every.next_page_token = ""
    if as_json:
        print_json(every)
        return
    for each in every.conversations:
        updated = f"{datetime.fromtimestamp(each.update_time):%Y-%m-%d %H:%M}"
        size = f"{each.messages:,} messages\t{each.tokens:,} of {each.budget:,} tokens"
        click.echo(f"{each.id}\t{updated}\t{size}\t{each.model}")


@command.command()
@click.argument("id")
@click.option("--window", is_flag=True, help="Show what the model sees, not the full history.")
def history(id: str, window: bool) -> None:
    """Show each message, and what became of it."""
    with Client() as ctx:
        chat, offset = ctx.conversation(id), 0
        while page := chat.history(window=window, offset=offset, max_characters=200).messages:
            offset += len(page)
            for each in page:
                role, standing = enum_words(Role, each.role), enum_words(pb.Standing, each.standing)
                text = one_line(" ".join(f"{b.name} {b.text}" for b in each.blocks), 60)
                text = "".join(filter(str.isprintable, text))
                click.echo(f"{each.id:<17} {role:<9} {standing:<10} {each.tokens:>7,}  {text}")


@command.command()
@click.argument("id")
@click.argument("text", required=False)
@click.option("--message", metavar="ID", help="Pin a message, in place of a text.")
def pin(id: str, text: str | None, message: str | None) -> None:
    """Keep a text or a message in every later request. Prints the pin's id."""
    with Client() as ctx:
        click.echo(ctx.conversation(id).pin(text, message=message))


@command.command()
@click.argument("id")
@click.argument("pin")
def unpin(id: str, pin: str) -> None:
    """Remove a pin, by its id or its text."""
    with Client() as ctx:
        if not ctx.conversation(id).unpin(pin):
            raise click.ClickException("There is no such pin.")


@command.command()
@click.argument("id")
@click.argument("new_id")
def fork(id: str, new_id: str) -> None:
    """Copy a conversation."""
    with Client() as ctx:
        ctx.conversation(id).fork(new_id)


@command.command()
@click.argument("id")
def undo(id: str) -> None:
    """Undo the last cut or condensation."""
    with Client() as ctx:
        click.echo(f"{ctx.conversation(id).undo().tokens:,} tokens")


@command.command()
@click.argument("id")
def delete(id: str) -> None:
    """Erase a conversation."""
    with Client() as ctx:
        if not ctx.conversation(id).delete():
            raise click.ClickException(f'There is no conversation "{id}".')
