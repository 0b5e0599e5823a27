from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import IO, Any

import click

from ctxd.cli import inputs
from ctxd.cli.numbers import POSITIVE
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client, Conversation
from ctxd.client.files import SOURCES, STATES


@click.group("files")
def command() -> None:
    """Track which files the model has seen, and which have changed.

    Paths are relative to the workspace, which is the project's folder.
    """


def _on_conversation(run: Callable[..., None]) -> Callable[..., None]:
    @click.argument("conversation")
    @click.option(
        "--workspace",
        "-w",
        type=click.Path(exists=True, file_okay=False, path_type=Path),
        help="The workspace's folder. Default: the conversation's, else the current one.",
    )
    @wraps(run)
    def wrapped(conversation: str, workspace: Path | None, **options: Any) -> None:
        with Client() as ctx:
            if not workspace and not ctx.conversation(conversation).files().workspace:
                workspace = Path.cwd()
            run(ctx.conversation(conversation, workspace), **options)

    return wrapped


def _require_stored(chat: Conversation) -> None:
    """To the calls, one that does not exist just tracks nothing, which would hide a typing slip."""
    if not chat.files().files:
        chat.describe()


@command.command()
@_on_conversation
@click.argument("path")
@click.argument("source", type=click.Choice(list(SOURCES)), default="read", metavar="[SOURCE]")
@click.option("--call-id", help="The id of the tool call.")
@click.option(
    "--lines", type=(POSITIVE, POSITIVE), help="The first and the last line that were read."
)
def record(
    chat: Conversation, path: str, source: str, call_id: str | None, lines: tuple[int, int] | None
) -> None:
    """Record that a file was read, written or edited.

    SOURCE is what happened: the model's read (the default), write or edit; mention, if the user
    attached the file; or user_edited.
    """
    chat.record_file(path, source, call_id=call_id, lines=lines)


@command.command()
@_on_conversation
@click.argument("path")
def announce(chat: Conversation, path: str) -> None:
    """Say that the agent is about to write a file.

    Its next change within a minute is then not taken for the user's.
    """
    chat.announce_write(path)


@command.command()
@_on_conversation
@json_option
def states(chat: Conversation, as_json: bool) -> None:
    """Show whether the model's copy of each file is up to date.

    A file is current, changed, deleted, or evicted: unchanged, but no longer whole in the window.
    """
    _require_stored(chat)
    reply = chat.files()
    if as_json:
        print_json(reply)
        return
    for file in reply.files:
        moved = f" -> {file.moved_to}" if file.moved_to else ""
        click.echo(f"{STATES[file.state]:<9}{file.path}{moved}")


@command.command()
@_on_conversation
@click.option("--model", "-m", help="The model whose tokens are counted.")
def notice(chat: Conversation, model: str | None) -> None:
    """Print a notice for the model on what has changed."""
    _require_stored(chat)
    text = chat.file_notice(model)
    click.echo(text, nl=bool(text))


@command.command()
@_on_conversation
@click.argument("which", type=click.Choice(["recently-modified", "checkpoint-possible"]))
def take(chat: Conversation, which: str) -> None:
    """Print the files changed since this was last asked.

    recently-modified gives those that the user changed, and checkpoint-possible those that the
    agent changed.
    """
    _require_stored(chat)
    is_users = which == "recently-modified"
    for path in chat.take_recently_modified() if is_users else chat.take_checkpoint_possible():
        click.echo(path)


@command.command()
@_on_conversation
def watch(chat: Conversation) -> None:
    """Print the files and then each change, as JSON Lines."""
    for event in chat.watch_files():
        print_json(event)


@command.command()
@_on_conversation
def export(chat: Conversation) -> None:
    """Print the tracked files as a task_metadata.json.

    That is the format of Roo Code and Kilo Code.
    """
    _require_stored(chat)
    click.echo(chat.export_task_metadata())


@command.command("import")
@_on_conversation
@inputs.file_argument
def import_(chat: Conversation, file: IO[bytes]) -> None:
    """Replace the tracked files with those of a task_metadata.json."""
    reply = chat.import_task_metadata(inputs.read_text(file))
    for path in reply.skipped:
        click.echo(f"Left out {path!r}: it is no path inside the workspace.", err=True)
    click.echo(f"Files tracked: {reply.files}.")
