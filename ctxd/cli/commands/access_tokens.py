import json

import click

from ctxd.access import TokenFile
from ctxd.cli.output import json_option
from ctxd.home import Home


@click.group("access-tokens")
def command() -> None:
    """Manage the tokens that let other machines call the daemon.

    Each token belongs to a tenant: a user or team whose data is kept apart. A running daemon obeys
    a change at once.
    """


@command.command()
@click.argument("tenant")
@click.option("--note", default="", help="Shown in the list, such as who has the token.")
def add(tenant: str, note: str) -> None:
    """Make a token for TENANT, and print it. Only its hash is kept."""
    home = Home()
    home.create()
    click.echo(TokenFile(home.tokens).add(tenant, note))


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each token's id, tenant and note."""
    grants = TokenFile(Home().tokens).grants()
    if as_json:
        tokens = [{"id": each.id, "tenant": each.tenant, "note": each.note} for each in grants]
        click.echo(json.dumps({"tokens": tokens}))
        return
    for grant in grants:
        click.echo(f"{grant.id}  {grant.tenant}  {grant.note}".rstrip())


@command.command()
@click.argument("id")
def revoke(id: str) -> None:
    """Revoke the token with this ID."""
    if not TokenFile(Home().tokens).revoke(lambda grant: grant.id == id.lower()):
        raise click.ClickException("No token has that id. See `ctxd access-tokens list`.")
