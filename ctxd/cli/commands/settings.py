import json
from typing import Any

import click

from ctxd.cli.output import json_option
from ctxd.client.api import Client
from ctxd.home import Home

tenant_option = click.option("--tenant", default="", help="Act on this tenant's own settings.")


@click.group("settings")
def command() -> None:
    """Show or change the settings.

    Keys are dotted, as in TOML.

    \b
    Examples:
      ctxd settings get size
      ctxd settings set size.mode economy
    """


@command.command()
@click.argument("key", default="")
@click.option("--changed", is_flag=True, help="Show only what the file sets.")
@tenant_option
@json_option
def get(key: str, changed: bool, tenant: str, as_json: bool) -> None:
    """Show the settings in force: all of them, or those under KEY."""
    with Client() as ctx:
        found = ctx.describe_settings(key, tenant).settings
    shown = {each.key: each.value_json for each in found if each.is_set or not changed}
    if as_json:
        click.echo(json.dumps({name: json.loads(value) for name, value in shown.items()}))
        return
    for name, value in shown.items():
        click.echo(f"# {name} is not set" if value == "null" else f"{name} = {value}")


@command.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("pairs", nargs=-1, required=True, metavar="KEY VALUE [KEY VALUE]...")
@tenant_option
def set_values(pairs: tuple[str, ...], tenant: str) -> None:
    """Set values, all or none. A VALUE is JSON, or else plain text."""
    if len(pairs) % 2:
        raise click.UsageError("Give a value after each key: ctxd settings set size.mode fixed")
    with Client() as ctx:
        ctx.update_settings(dict(zip(pairs[::2], map(_value, pairs[1::2]), strict=True)), tenant)


@command.command()
@click.argument("keys", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Reset every setting.")
@tenant_option
def reset(keys: tuple[str, ...], everything: bool, tenant: str) -> None:
    """Put settings or whole tables back to their defaults."""
    if bool(keys) == everything:
        raise click.UsageError("Give the keys to reset, or else --all.")
    with Client() as ctx:
        ctx.reset_settings(*keys, tenant=tenant)


@command.command()
def path() -> None:
    """Print where this machine's settings file is, or would be."""
    click.echo(Home().settings)


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
