"""The option that names a conversation, for commands that can do without one."""

import click

conversation_option = click.option(
    "--conversation",
    "-c",
    metavar="ID",
    default="default",
    envvar="CTXD_CONVERSATION",
    help='The conversation. Default: CTXD_CONVERSATION, or else "default".',
)
