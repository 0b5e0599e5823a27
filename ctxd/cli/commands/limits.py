import click

from ctxd.cli import inputs
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client


@click.command("limits")
@click.argument("model")
@inputs.window_option
@inputs.max_output_option
@json_option
def command(model: str, window: int | None, max_output: int | None, as_json: bool) -> None:
    """Show a model's limits, and the input budget that follows from them."""
    with Client() as ctx:
        limits, budget = ctx.limits(model), ctx.budget(model, window, max_output)
    limits.budget, limits.reserved_tokens = budget.tokens, budget.reserve
    if as_json:
        print_json(limits)
        return
    notes = ", a guess" * limits.is_guess + ", changed by the settings" * limits.is_overridden
    output = f"{limits.max_output_tokens:,}" if limits.max_output_tokens else "not known"
    click.echo(f"model   {limits.name or 'not in the catalogue'}{notes}")
    click.echo(f"window  {limits.window:,}")
    click.echo(f"input   {limits.max_input_tokens:,}")
    click.echo(f"output  {output}")
    click.echo(f"budget  {budget.tokens:,} of {budget.window:,}, reserving {budget.reserve:,}")
