import click

from ctxd.home import Home


@click.command("serve")
@click.option(
    "--idle-timeout",
    type=click.FloatRange(0),
    default=0,
    metavar="SECONDS",
    help="Exit after this long without a call. Default: never.",
)
@click.option(
    "--loopback",
    is_flag=True,
    envvar="CTXD_LOOPBACK",
    help="Serve local callers on a loopback port with a token, as on Windows.",
)
def command(idle_timeout: float, loopback: bool) -> None:
    """Run the daemon in the foreground."""
    from ctxd.daemon.serve import serve

    serve(Home(), idle_timeout=idle_timeout, loopback=loopback)
