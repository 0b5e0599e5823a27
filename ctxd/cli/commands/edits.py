from pathlib import Path
from typing import IO

import click

from ctxd.cli import inputs
from ctxd.cli.numbers import POSITIVE, TOKENS
from ctxd.cli.output import json_option, print_json
from ctxd.cli.workspace import workspace_option
from ctxd.client.api import Client


@click.group("edits")
def command() -> None:
    """Record the user's edits, and show the model the recent ones.

    Paths are relative to the workspace, which is the project's folder.
    """


@command.command()
@click.argument("path")
@click.option("--before", type=click.File("rb"), help="Its old text. Default: as last recorded.")
@click.option("--after", type=click.File("rb"), help="Its new text. Default: the file.")
@workspace_option
def record(path: str, before: IO[bytes] | None, after: IO[bytes] | None, workspace: Path) -> None:
    """Record how a file has changed. With nothing to compare it to, remember its text."""
    with after or (workspace / path).open("rb") as file:
        old, new = inputs.read_text(before) if before else None, inputs.read_text(file)
    with Client() as ctx:
        if not ctx.record_edit(path, before=old, after=new, workspace=workspace):
            click.echo("Not recorded: the file may hold secrets, or the history is off.", err=True)


@command.command()
@click.argument("path", required=False)
@click.option("--line", type=POSITIVE, help="The cursor's line, from 1.")
@click.option("--max-edits", type=POSITIVE, help="The most edits to show.")
@click.option("--max-tokens", type=TOKENS, help="The most tokens to print.")
@click.option("--model", "-m", help="The model whose tokens are counted.")
@click.option("--diffs", is_flag=True, help="Show unified diffs instead of the new code.")
@workspace_option
@json_option
def show(
    path: str | None,
    line: int | None,
    max_edits: int | None,
    max_tokens: int | None,
    model: str | None,
    diffs: bool,
    workspace: Path,
    as_json: bool,
) -> None:
    """Print the edits that matter most with the cursor in PATH."""
    with Client() as ctx:
        context = ctx.edit_context(
            path,
            line and line - 1,
            workspace=workspace,
            model=model,
            max_edits=max_edits,
            max_tokens=max_tokens,
            diffs=diffs,
        )
    if as_json:
        print_json(context)
    else:
        click.echo(context.markdown, nl=False)


@command.command()
@click.argument("path", required=False)
@workspace_option
def clear(path: str | None, workspace: Path) -> None:
    """Forget the edits of one file, or of all."""
    with Client() as ctx:
        ctx.clear_edits(path, workspace=workspace)
