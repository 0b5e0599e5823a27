from pathlib import Path

import click

from ctxd.client.admin import Admin


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Fill an empty database from a backup.

    FILE is one that `ctxd backup` wrote. The database may be SQLite or PostgreSQL.
    """
    with Admin(timeout=None) as admin:
        rows = admin.restore(file).rows
    click.echo(f"Restored {rows:,} rows from {file}")
