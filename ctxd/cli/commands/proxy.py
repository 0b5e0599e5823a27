import json
from typing import Any

import click

from ctxd.cli import inputs
from ctxd.cli.fit_options import fit_options, given
from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client


@click.command("proxy")
@click.argument("upstream", required=False)
@click.option(
    "--conversation",
    "-c",
    metavar="CONVERSATION",
    help="The conversation of every request. Default: found from each one's history.",
)
@inputs.model_option
@fit_options
@click.option("--list", "listing", is_flag=True, help="Show the base URLs that there are.")
@click.option(
    "--revoke", metavar="URL", help="Make a base URL, or the one with this id, stop working."
)
@json_option
def command(
    upstream: str | None, listing: bool, revoke: str | None, as_json: bool, **options: Any
) -> None:
    """Print a base URL that fits requests on their way to a provider.

    Give the URL to an SDK or an agent in the place of UPSTREAM, the provider's own base URL. The
    daemon stays up until the URL is revoked.

    \b
    Example:
      export OPENAI_BASE_URL=$(ctxd proxy https://api.openai.com/v1)
    """
    if sum(map(bool, (upstream, listing, revoke))) != 1:
        raise click.UsageError("Give one of UPSTREAM, --list and --revoke.")
    with Client() as ctx:
        if upstream:
            url = ctx.base_url(upstream, owned=False, **given(options))
            click.echo(json.dumps({"url": url}) if as_json else url)
        elif listing:
            _list(ctx, as_json)
        elif not ctx.revoke_base_url(revoke or ""):
            raise click.ClickException("There is no such base URL. See `ctxd proxy --list`.")


def _list(ctx: Client, as_json: bool) -> None:
    every = ctx.base_urls()
    while every.next_page_token:
        token, every.next_page_token = every.next_page_token, ""
        every.MergeFrom(ctx.base_urls(page_token=token))
    if as_json:
        print_json(every)
        return
    for each in every.base_urls:
        name = each.conversation_id or each.group
        click.echo(
            f"{each.id}  {each.url}  {each.upstream}  {each.requests:,} requests  {name}".rstrip()
        )
