from typing import IO

import click

from ctxd.cli import inputs
from ctxd.cli.fit_options import HELP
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
    "--drop-fraction",
    type=click.FloatRange(0, 1),
    help="Hide this share of the history, even if it fits.",
)
@click.option("--keep-last", type=POSITIVE, help="Hide all but this many of the newest messages.")
@click.option(
    "--shorten-user-text/--no-shorten-user-text",
    default=True,
    help=HELP["shorten_user_text"],
)
@click.option("--cache/--no-cache", default=None, help=HELP["cache"])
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
    """Fit one request into a model's window.

    FILE is a provider's request as JSON, or an agent's log. Without FILE, it reads standard input.
    The fitted request goes to standard output, and a report to standard error.

    \b
    Example:
      ctxd fit request.json --window 64000 > fitted.json
    """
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
