import json
import os

import click

from ctxd.client.launch import ensure
from ctxd.home import Endpoint, Home


@click.command("ensure")
def command() -> None:
    """Find or start the daemon, and print its endpoint as JSON."""
    if address := os.environ.get("CTXD_ADDRESS"):
        endpoint = Endpoint(address, os.environ.get("CTXD_TOKEN", ""))
    else:
        endpoint = ensure(Home())
    click.echo(json.dumps(endpoint._asdict()))
