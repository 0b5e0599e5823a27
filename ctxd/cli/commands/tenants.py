import click

from ctxd.cli.output import json_option, print_json
from ctxd.client.admin import Admin
from ctxd.home import Home


@click.group("tenants")
def command() -> None:
    """List or erase the tenants of a shared daemon.

    A tenant is a user or team whose data is kept apart.
    """


@command.command("list")
@json_option
def list_(as_json: bool) -> None:
    """Show each tenant's conversations and storage."""
    with Admin(timeout=None) as admin:
        reply = admin.tenants()
    if as_json:
        print_json(reply)
        return
    for each in reply.tenants:
        click.echo(
            f"{each.tenant}  {each.conversations:,} conversations  {each.stored_mb:,.1f} MiB"
        )


@command.command()
@click.argument("tenant")
@click.confirmation_option(prompt="Erase the tenant's access tokens, data and settings for good?")
def erase(tenant: str) -> None:
    """Revoke TENANT's access tokens, and erase its data and its settings."""
    from ctxd.access import TokenFile

    with Admin(timeout=None) as admin:
        # This fails for a network caller, before any file here has changed.
        admin.tenants()
        revoked = TokenFile(Home().tokens).revoke(lambda grant: grant.tenant == tenant)
        erased = admin.erase_tenant(tenant).conversations
        admin.reset_settings(tenant=tenant)
    click.echo(f"Erased {tenant}: {erased:,} conversations, {revoked:,} access tokens")
