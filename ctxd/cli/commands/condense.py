import re
import sys
from collections.abc import Iterable
from typing import IO, NoReturn

import click

from ctxd.cli import inputs
from ctxd.cli.numbers import INDEX, POSITIVE
from ctxd.cli.output import print_json
from ctxd.client.api import Client
from ctxd.client.calls import new_request_id
from ctxd.client.condense import CondenseOptions
from ctxd.contract import enum_words
from ctxd.v1 import condense_pb2 as pb

# A summary quotes tools and models, whose text must not steer the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_STAGES = {
    "reading": "Reading the messages",
    "writing": "Writing the summary",
    "retrying": "The summariser failed; trying again",
    "falling_back": "The summariser failed; the built-in one stands in",
}


class _FileOrHint(click.File):
    """`ctxd inspect` takes a conversation in this place, so people try it here too."""

    def fail(
        self, message: str, param: click.Parameter | None = None, ctx: click.Context | None = None
    ) -> NoReturn:
        super().fail(f"{message}. For a stored conversation, use -c.", param, ctx)


@click.command("condense")
@click.argument("file", type=_FileOrHint("rb"), required=False)
@inputs.model_option
@inputs.window_option
@inputs.max_output_option
@inputs.dialect_option
@click.option(
    "--conversation",
    "-c",
    metavar="CONVERSATION",
    help="Condense this stored conversation; with FILE, after preparing that as its next turn.",
)
@click.option(
    "--summariser",
    "-s",
    metavar="NAME",
    help="Who writes the summary: built-in, or a name from the settings.",
)
@click.option("--focus", help="What the summary should dwell on.")
@click.option(
    "--keep-last", type=POSITIVE, help="Keep this many of the newest messages as they are."
)
@click.option(
    "--before",
    type=INDEX,
    metavar="INDEX",
    help="Keep the messages from this one on.",
)
@click.option("--dry-run", is_flag=True, help="Leave the stored conversation as it is.")
@click.option(
    "--no-fallback", is_flag=True, help="If the summariser fails, do not use the built-in one."
)
@click.option(
    "--output", "-o", type=click.File("wb", atomic=True), help="Write the condensed request here."
)
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
def command(
    file: IO[bytes] | None,
    model: str | None,
    window: int | None,
    max_output: int | None,
    dialect: str | None,
    conversation: str | None,
    summariser: str | None,
    focus: str | None,
    keep_last: int | None,
    before: int | None,
    dry_run: bool,
    no_fallback: bool,
    output: IO[bytes] | None,
    as_json: bool,
) -> None:
    """Replace a conversation's old messages with a summary.

    FILE is a request or an agent's log. With neither FILE nor --conversation, it reads standard
    input. The summary streams to standard output, and progress to standard error.

    \b
    Example:
      ctxd condense request.json --output shorter.json
    """
    if summariser == "host":
        raise click.UsageError('"host" is for programs that have a model of their own.')
    if conversation and output:
        raise click.UsageError(
            "--output does not go with --conversation. Use `ctxd fit -c CONVERSATION`."
        )
    options = CondenseOptions(
        summariser=summariser, keep_last=keep_last, before=before, no_fallback=no_fallback
    )
    with Client() as ctx:
        if not conversation:
            body, dialect = inputs.read_body(ctx, file or sys.stdin.buffer, model, dialect)
            events = ctx.condense(
                body, window, max_output, dialect, model=model, focus=focus, **options
            )
            last = _show(events, as_json)
            if output:
                output.write(last.fitted.body + b"\n")
            return
        chat, name = ctx.conversation(conversation), new_request_id()
        if file:
            body, dialect = inputs.read_body(ctx, file, model, dialect)
            chat.prepare(body, window, max_output, dialect, model=model)
        try:
            last = _show(chat.condense(focus, dry_run=dry_run, name=name, **options), as_json)
        except KeyboardInterrupt:
            chat.cancel_condensation(name)
            raise
        if last.result.state == pb.CONDENSATION_STATE_CANCELLED:
            raise click.ClickException(last.result.message)


def _show(events: Iterable[pb.CondenseEvent], as_json: bool) -> pb.CondenseEvent:
    """Returns the last event."""
    is_in_line = False
    for event in events:
        if as_json:
            print_json(event)
        elif event.text:
            click.echo(_CONTROL.sub("", event.text), nl=False)
            is_in_line = True
        elif note := _note(event):
            click.echo("\n" * is_in_line, nl=False)
            click.secho(note, err=True, dim=True)
            is_in_line = False
    return event


def _note(event: pb.CondenseEvent) -> str:
    if event.restart:
        return "(The text above is discarded.)"
    if event.HasField("result"):
        return _result(event.result) if event.result.tokens_after else ""
    progress = event.progress
    stage = _STAGES.get(enum_words(pb.CondenseStage, progress.stage), "")
    part = f" (part {progress.part} of {progress.parts})" if progress.parts > 1 else ""
    return stage and f"{stage}{part}..."


def _result(result: pb.Condensation) -> str:
    lines = [
        f"{result.tokens_before:,} -> {result.tokens_after:,} tokens in {result.seconds:.2f} s."
        f" {result.summary_tokens:,} tokens stand for {result.messages:,} messages of"
        f" {result.original_tokens:,}."
    ]
    if (usage := result.usage).requests:
        lines.append(
            f"{result.summariser} read {usage.input_tokens:,} tokens and wrote"
            f" {usage.output_tokens:,}. Requests: {usage.requests}."
        )
    if result.fell_back:
        lines.append(f"Fell back to the built-in summariser. {result.message}")
    if result.state == pb.CONDENSATION_STATE_PREVIEWED:
        lines.append("This was a dry run: nothing has changed.")
    return "\n".join(lines)
