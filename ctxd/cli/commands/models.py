import click

from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client


@click.group("models")
def command() -> None:
    """List the known models, or refresh their limits and prices."""


@command.command("list")
@click.argument("words", nargs=-1)
@json_option
def list_models(words: tuple[str, ...], as_json: bool) -> None:
    """List the models whose names hold all the WORDS."""
    with Client() as ctx:
        found = ctx.models(" ".join(words))
    if as_json:
        print_json(found)
        return
    click.echo(f"{'window':>10} {'input':>10} {'output':>10}  model")
    for model in found.models:
        figures = (model.window, model.max_input_tokens, model.max_output_tokens)
        cells = " ".join(f"{figure:>10,}" if figure else f"{'?':>10}" for figure in figures)
        click.echo(f"{cells}  {model.name}")


@command.command()
@click.argument("source")
def refresh(source: str) -> None:
    """Read newer limits and prices from a file or URL.

    SOURCE is in the format of LiteLLM's model_prices_and_context_window.json.
    """
    with Client() as ctx:
        click.echo(f"Models read: {ctx.refresh_models(source):,}")


@command.command()
def reset() -> None:
    """Go back to the limits that ctxd ships."""
    with Client() as ctx:
        ctx.reset_models()
