import json
import os

import click

from ctxd.client.launch import ensure
from ctxd.home import Endpoint, Home


@click.command("ensure")
def command() -> None:
    """Start the daemon if need be, and print its address as JSON."""
    if address := os.environ.get("CTXD_ADDRESS"):
        endpoint = Endpoint(address, os.environ.get("CTXD_TOKEN", ""))
    else:
        endpoint = ensure(Home())
    click.echo(json.dumps(endpoint._asdict()))
