from typing import Any

import click

from ctxd.cli.conversation import conversation_option
from ctxd.cli.numbers import COUNT, POSITIVE
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client, Conversation
from ctxd.contract import enum_words
from ctxd.errors import NotFound
from ctxd.offload.listing import match_lines, passage_lines
from ctxd.offload.names import PIECE_BYTES, ContentKind
from ctxd.v1.offload_pb2 import ContextKind


@click.group("context")
def command() -> None:
    """Read and search what was cut from a conversation.

    An ID names stored output or hidden messages. `ctxd context list` shows them.
    """


@command.command("list")
@conversation_option
@click.option(
    "--kind", type=click.Choice([kind.value for kind in ContentKind]), help="List only this kind."
)
@click.option("--limit", type=POSITIVE, default=50, help="The most items. Default: 50.")
@json_option
def list_(conversation: str, kind: str | None, limit: int, as_json: bool) -> None:
    """List saved output and hidden history, with sizes in bytes."""
    with Client() as ctx:
        chat = ctx.conversation(conversation)
        listed = chat.list_context(kind or "", limit)
        if not listed.total:
            _say_if_missing(chat)
    if as_json:
        print_json(listed)
        return
    for item in listed.items:
        kind = enum_words(ContextKind, item.kind)
        description = "".join(filter(str.isprintable, item.description))
        click.echo(f"{item.id:<20} {kind:<8} {item.size:>11,}  {description}")
    if listed.total > len(listed.items):
        click.echo(f"Listed {len(listed.items):,} of {listed.total:,}.", err=True)


@command.command()
@click.argument("id")
@conversation_option
@click.option("--offset", type=COUNT, default=0, help="The byte to start at.")
@click.option("--limit", type=POSITIVE, default=2**31 - 1, help="The most bytes. Default: all.")
def read(id: str, conversation: str, offset: int, limit: int) -> None:
    """Print what is stored under ID, exactly as it was."""
    with Client() as ctx:
        chat = ctx.conversation(conversation)
        while True:
            page = chat.read(id, offset, min(limit, PIECE_BYTES))
            click.echo(page.data, nl=False)
            if page.done or limit <= PIECE_BYTES:
                return
            offset, limit = page.next_offset, limit - len(page.data)


@command.command()
@click.argument("id")
@conversation_option
@click.option("--lines", "-n", type=POSITIVE, default=200, help="How many. Default: 200.")
def tail(id: str, conversation: str, lines: int) -> None:
    """Print the last lines of ID, up to 2,000 of them and 64 KiB."""
    with Client() as ctx:
        end = ctx.conversation(conversation).tail(id, lines)
    click.echo(end.data, nl=False)
    if end.clipped:
        click.echo("ctxd: Only the last 64 KiB are shown. Use `ctxd context read`.", err=True)


@command.command()
@click.argument("pattern")
@click.argument("id", default="")
@conversation_option
@click.option("--max-results", type=POSITIVE, default=50, help="The most matches. Default: 50.")
@click.option("--context-lines", "-C", type=COUNT, default=0, help="Lines around each match.")
@click.option("--case-sensitive", is_flag=True, help="Tell upper case from lower.")
@json_option
def grep(pattern: str, id: str, conversation: str, as_json: bool, **options: Any) -> None:
    """Print the lines that match a regular expression.

    It searches ID, or else the whole conversation. PATTERN is in RE2's syntax. Each match is
    printed as line@offset:text. Exits with 1 if nothing matches.
    """
    with Client() as ctx:
        chat = ctx.conversation(conversation)
        found = chat.grep(pattern, id, **options)
        if not found.total:
            _say_if_missing(chat)
    if as_json:
        print_json(found)
    else:
        for line in match_lines(found.matches, with_ids=not id):
            click.echo(line.encode())
        if found.total > len(found.matches):
            click.echo(f"Showed {len(found.matches)} of {found.total:,} matching lines.", err=True)
    if not found.total:
        click.get_current_context().exit(1)


@command.command()
@click.argument("query")
@click.argument("id", default="")
@conversation_option
@click.option("--max-results", type=POSITIVE, default=8, help="The most passages. Default: 8.")
@json_option
def search(query: str, id: str, conversation: str, max_results: int, as_json: bool) -> None:
    """Print the passages that best match some words.

    It searches ID, or else the whole conversation. Exits with 1 if nothing matches.
    """
    with Client() as ctx:
        chat = ctx.conversation(conversation)
        found = chat.search(query, id, max_results=max_results)
        if not found.passages:
            _say_if_missing(chat)
    if as_json:
        print_json(found)
    else:
        for line in passage_lines(found.passages):
            click.echo(line.encode())
    if not found.passages:
        click.get_current_context().exit(1)


def _say_if_missing(chat: Conversation) -> None:
    """Else a mistyped or forgotten `-c` would look like a search that found nothing."""
    try:
        chat.history(limit=1, max_characters=1)
    except NotFound:
        remedy = "Give -c one from `ctxd conversations list`."
        click.echo(f'ctxd: There is no conversation "{chat.id}". {remedy}', err=True)
