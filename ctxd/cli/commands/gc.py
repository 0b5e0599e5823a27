import re
from datetime import datetime

import click

from ctxd.cli.output import json_option, print_json
from ctxd.client.api import Client

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"b": 1} | {
    letter + suffix: 1024**power
    for power, letter in enumerate("kmgt", 1)
    for suffix in ("", "b", "ib")
}


class _Quantity(click.ParamType[int]):
    """The unit is required, since a wrong guess would delete too much."""

    def __init__(self, name: str, units: dict[str, int], example: str) -> None:
        self.name, self._units, self._example = name, units, example

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> int:
        found = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) ?([a-z]+)", value.strip().lower())
        if not found or found[2] not in self._units:
            self.fail(f"give a number and a unit, such as {self._example}.", param, ctx)
        return min(int(float(found[1]) * self._units[found[2]]), 2**62)


@click.command("gc")
@click.option(
    "--older-than",
    type=_Quantity("age", _SECONDS, "30d or 12h"),
    help="Delete what has been unused for this long, such as 30d.",
)
@click.option(
    "--max-size",
    type=_Quantity("size", _BYTES, "500MB or 2GB"),
    help="Delete until the rest fit in this size, such as 500MB.",
)
@click.option("--dry-run", is_flag=True, help="Show what would go, and delete nothing.")
@json_option
def command(older_than: int | None, max_size: int | None, dry_run: bool, as_json: bool) -> None:
    """Delete old conversations, or show how much is stored.

    Those unused for longest go first. With neither --older-than nor --max-size, nothing is deleted.

    \b
    Example:
      ctxd gc --older-than 30d --dry-run
    """
    with Client(timeout=None) as ctx:
        done = ctx.gc(unused_seconds=older_than, max_bytes=max_size, dry_run=dry_run)
    if as_json:
        print_json(done)
        return
    for each in done.deleted:
        used = f"{datetime.fromtimestamp(each.use_time):%Y-%m-%d %H:%M}"
        click.echo(f"{each.id}\t{used}\t{each.freed_bytes:,} bytes")
    gone = f"{len(done.deleted):,} ({done.freed_bytes:,} bytes)"
    kept = f"{done.kept_conversations:,} ({done.kept_bytes:,} bytes)"
    click.echo(
        f"Would delete {gone} and keep {kept}." if dry_run else f"Deleted {gone}, kept {kept}."
    )
