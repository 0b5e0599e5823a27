"""What the commands that work in a workspace share."""

from pathlib import Path

import click

workspace_option = click.option(
    "--workspace",
    "-w",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default=".",
    help="The workspace's folder. Default: the current one.",
)
