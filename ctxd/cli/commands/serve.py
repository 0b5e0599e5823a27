import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ctxd.cli.numbers import POSITIVE
from ctxd.home import Home

_Command = Callable[..., None]


def _option(name: str, help: str, **options: Any) -> Callable[[_Command], _Command]:
    variable = "CTXD_" + name.upper().replace("-", "_")
    return click.option(f"--{name}", envvar=variable, show_envvar=True, help=help, **options)


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("serve")
@click.option(
    "--idle-timeout",
    type=click.FloatRange(0),
    default=0,
    metavar="SECONDS",
    help="Exit after this long without a call. Default: never.",
)
@_option("listen", "Serve network callers too. They need a token.", metavar="HOST:PORT")
@_option("tls-cert", "The listener's certificate chain, as PEM.", type=_FILE)
@_option("tls-key", "Its private key, as PEM.", type=_FILE)
@_option("tls-client-ca", "Require client certificates that this CA has signed.", type=_FILE)
@_option("behind-proxy", "Listen without TLS, which a proxy in front provides.", is_flag=True)
@_option("loopback", "Serve local callers on a port with a token, as on Windows.", is_flag=True)
@_option(
    "proxy-port",
    "Always serve base URLs, on this port of 127.0.0.1.",
    type=click.IntRange(1, 65535),
)
@_option("max-calls", "Calls that may run or wait. Default: 512.", type=POSITIVE)
@_option(
    "log-level",
    "At debug, every call is logged.",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
@click.option("--on-demand", is_flag=True, hidden=True)
def command(
    listen: str | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    behind_proxy: bool,
    **options: Any,
) -> None:
    """Run the daemon in the foreground. CTXD_DATABASE_URL chooses its database."""
    from ctxd.daemon.listener import Listener
    from ctxd.daemon.serve import ServeOptions, serve

    if not listen and (tls_cert or tls_key or tls_client_ca or behind_proxy):
        raise click.UsageError("The options for TLS and proxies need --listen.")
    listener = Listener(listen, tls_cert, tls_key, tls_client_ca, behind_proxy) if listen else None
    given = {name: value for name, value in options.items() if value is not None}
    url = os.environ.get("CTXD_DATABASE_URL", "")
    serve(Home(), ServeOptions(listener=listener, database_url=url, **given))
