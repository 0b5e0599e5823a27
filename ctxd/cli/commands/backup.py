from pathlib import Path

import click

from ctxd.client.admin import Admin


@click.command("backup")
@click.argument("file", type=click.Path(path_type=Path))
def command(file: Path) -> None:
    """Write a snapshot of the database to a new FILE. The daemon goes on serving."""
    with Admin(timeout=None) as admin:
        rows = admin.back_up(file).rows
    click.echo(f"Wrote {rows:,} rows to {file}")
