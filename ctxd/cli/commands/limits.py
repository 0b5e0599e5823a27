import click

from ctxd.cli import inputs
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client
from ctxd.v1.model_pb2 import Price, Prices


@click.command("limits")
@click.argument("model")
@inputs.window_option
@inputs.max_output_option
@json_option
def command(model: str, window: int | None, max_output: int | None, as_json: bool) -> None:
    """Show a model's window, input budget and prices.

    The budget is the most tokens that ctxd lets a request have.

    \b
    Example:
      ctxd limits claude-sonnet-4-5
    """
    with Client() as ctx:
        limits, budget = ctx.limits(model), ctx.budget(model, window, max_output)
    limits.budget, limits.reserved_tokens = budget.tokens, budget.reserve
    if as_json:
        print_json(limits)
        return
    notes = ", a guess" * limits.is_guess + ", changed by the settings" * limits.is_overridden
    output = f"{limits.max_output_tokens:,}" if limits.max_output_tokens else "not known"
    if limits.relative and limits.is_guess:
        notes = notes.replace("a guess", f"a guess from {limits.relative}")
    click.echo(f"model   {limits.name or 'not in the catalogue'}{notes}")
    click.echo(f"window  {limits.window:,}")
    click.echo(f"input   {limits.max_input_tokens:,}")
    click.echo(f"output  {output}")
    click.echo(f"budget  {budget.tokens:,} of {budget.window:,}, reserving {budget.reserve:,}")
    _print_prices(limits.prices)


def _print_prices(prices: Prices) -> None:
    switch = "automatic" if prices.cache_is_automatic else "needs markers"
    least = f", from {prices.min_cache_prefix:,} tokens" if prices.min_cache_prefix else ""
    click.echo(f"cache   {switch}{least}")
    for tier in prices.tiers:
        size = f", in a request of over {tier.above:,}" if tier.above else ""
        click.echo(f"\nprices for a million tokens{size}")
        rows = {"input": _dollars(tier.input), "cache read": _cache_price(tier.cache_read)}
        for write in tier.cache_writes:
            rows[f"cache write, {_duration(write.lifetime_seconds)}"] = _cache_price(write.price)
        for name, price in rows.items():
            click.echo(f"  {name:<20} {price}")


def _dollars(price: Price) -> str:
    if not price.HasField("dollars"):
        return "not known"
    cents = f"{price.dollars:.2f}"
    return f"${cents}" if float(cents) == price.dollars else f"${price.dollars:g}"


def _cache_price(price: Price) -> str:
    assumed = "" if price.HasField("dollars") else f" (taken as {price.multiple:g} x input)"
    return _dollars(price) + assumed


def _duration(seconds: int) -> str:
    units = ((3600, "h"), (60, "min"), (1, "s"))
    return next(f"{seconds // size} {unit}" for size, unit in units if seconds % size == 0)
