import click

from ctxd.cli.money import spending_lines
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client


@click.command("stats")
@click.option("--tenant", default="", help="Show this tenant's. Default: your own.")
@click.option("--reset", is_flag=True, help="Show them, then set them to zero.")
@json_option
def command(tenant: str, reset: bool, as_json: bool) -> None:
    """Show how often ctxd has cut, and the tokens and money saved."""
    with Client() as ctx:
        totals = ctx.statistics(tenant)
        if reset:
            ctx.reset_statistics(tenant)
    if as_json:
        print_json(totals)
        return
    click.echo(f"truncations      {totals.truncations:,}")
    click.echo(f"condensations    {totals.condensations:,}")
    click.echo(f"offloads         {totals.offloads:,}")
    click.echo(f"tokens saved     {totals.tokens_saved:,}")
    click.echo(f"on average       {totals.average_tokens_saved:,.0f}")
    click.echo(f"largest summary  {totals.largest_summary_tokens:,}")
    click.echo("\n".join(spending_lines(totals.spending)))
