import asyncio
import signal
from importlib.util import find_spec

import click

from ctxd.cli.conversation import conversation_option
from ctxd.errors import FailedPrecondition


@click.command("mcp")
@conversation_option
@click.option(
    "--group", default="", help="Serve the conversations of the base URLs that have this group."
)
@click.option("--workspace", default="", help="Also serve the user's recent edits in this folder.")
def command(conversation: str, group: str, workspace: str) -> None:
    """Give an MCP host the tools that read back what was cut.

    It speaks MCP over standard input and output. `ctxd run` starts it by itself.
    """
    if not find_spec("mcp"):
        problem = "This needs the MCP SDK. Install ctxd with the extra: ctxd-daemon[mcp]."
        raise FailedPrecondition("EXTRA_MISSING", problem)

    from ctxd.cli.mcp_server import serve

    # The SDK reads on a thread that cannot be cancelled, so Ctrl-C would wait for the next line.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    asyncio.run(serve(conversation, group, workspace))
