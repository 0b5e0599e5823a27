import webbrowser

import click

from ctxd.cli.running import running_daemon
from ctxd.client.admin import Admin


@click.command("ui")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. Default: a free one."
)
@click.option("--no-open", is_flag=True, help="Only print the link.")
@click.option(
    "--allow-origin",
    "origins",
    metavar="URL",
    multiple=True,
    help="Let a page of your own call the daemon, with the token.",
)
@click.option("--close", is_flag=True, help="Stop serving browsers. The link stops working.")
def command(port: int, no_open: bool, origins: tuple[str, ...], close: bool) -> None:
    """Open the inspector, a page that shows what the model sees.

    Its link holds an access token: keep it to yourself.
    """
    if close:
        if running := running_daemon():
            with running:
                running.close_inspector()
        return
    with Admin() as ctx:
        url = ctx.open_inspector(port, origins).url
    click.echo(url)
    if not no_open:
        webbrowser.open(url)
