from typing import IO

import click

from ctxd.cli import inputs
from ctxd.cli.numbers import POSITIVE
from ctxd.cli.output import print_json
from ctxd.cli.report import report_lines
from ctxd.client.api import Client
from ctxd.client.bodies import MoreOptions


@click.command("fit")
@inputs.file_argument
@inputs.model_option
@inputs.window_option
@inputs.max_output_option
@inputs.dialect_option
@click.option(
    "--conversation",
    "-c",
    metavar="CONVERSATION",
    help="Fit as a turn of this stored conversation, so that what is cut can be read back.",
)
@click.option(
    "--drop-fraction", type=click.FloatRange(0, 1), help="Hide this share of the history."
)
@click.option("--keep-last", type=POSITIVE, help="Keep this many messages.")
@click.option(
    "--shorten-user-text/--no-shorten-user-text",
    default=True,
    help="Shorten a user's message that cannot fit, or refuse the request.",
)
@click.option("--cache/--no-cache", default=None, help="Place the provider's cache markers.")
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(
    file: IO[bytes],
    model: str | None,
    window: int | None,
    max_output: int | None,
    dialect: str | None,
    conversation: str | None,
    drop_fraction: float | None,
    keep_last: int | None,
    shorten_user_text: bool,
    cache: bool | None,
    as_json: bool,
) -> None:
    """Fit a request into a model's window. The body goes to stdout, and the report to stderr."""
    if conversation and (drop_fraction is not None or keep_last):
        raise click.UsageError("--drop-fraction and --keep-last do not go with --conversation.")
    options = MoreOptions(shorten_user_text=shorten_user_text)
    if cache is not None:
        options["cache"] = cache
    with Client() as ctx:
        body, dialect = inputs.read_body(ctx, file, model, dialect)
        if conversation:
            fitted = ctx.conversation(conversation).prepare(
                body, window, max_output, dialect, model=model, **options
            )
        else:
            fitted = ctx.fit(
                body,
                window,
                max_output,
                dialect,
                model=model,
                drop_fraction=drop_fraction,
                keep_last=keep_last,
                **options,
            )
    click.echo(fitted.body)
    if as_json:
        print_json(fitted.report, err=True)
    else:
        click.echo("\n".join(report_lines(fitted.report)), err=True)
