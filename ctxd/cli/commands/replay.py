import sys
from collections.abc import Iterator, Sequence
from typing import IO, Any

import click

from ctxd.cli import inputs
from ctxd.cli.fit_options import HELP
from ctxd.cli.money import in_dollars
from ctxd.cli.numbers import TOKENS
from ctxd.cli.output import print_json
from ctxd.client.api import Client
from ctxd.errors import CtxdError
from ctxd.v1 import log_pb2 as pb

_STRATEGIES = {
    pb.REPLAY_STRATEGY_EVERYTHING: "sending everything",
    pb.REPLAY_STRATEGY_SLIDING_WINDOW: "a sliding window",
    pb.REPLAY_STRATEGY_CTXD: "ctxd",
    pb.REPLAY_STRATEGY_ECONOMY: "ctxd, economy",
}
_HEADINGS = ("", "input cost", "share", "largest", "cuts", "blind edits", "over budget")


@click.command("replay")
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@inputs.model_option
@inputs.window_option
@inputs.max_output_option
@click.option("--budget", type=TOKENS, help=HELP["budget"])
@inputs.dialect_option
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each file.")
def command(files: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show what ctxd would have cut and saved in your own logs.

    A FILE is a request, or a log of Claude Code, Codex, Cline, Roo Code or Kilo Code. Nothing is
    stored, and no model is called.

    \b
    Example:
      ctxd replay ~/.claude/projects/*/*.jsonl
    """
    results = []
    with Client() as ctx:
        for name in files:
            try:
                with click.open_file(name, "rb") as file:
                    result = _replayed(ctx, file, options)
            except (CtxdError, OSError) as error:
                click.echo(f"ctxd: {error}", err=True)
                continue
            results.append(result)
            if as_json:
                print_json(result)
            else:
                click.echo("\n" * (len(results) > 1) + "\n".join(_lines(result)))
    if len(results) > 1 and not as_json:
        turns = sum(result.turns for result in results)
        click.echo("\n".join([f"\nAll {len(results):,} files: {turns:,} turns", *_table(results)]))
    sys.exit(int(len(results) < len(files)))


def _replayed(ctx: Client, file: IO[bytes], options: dict[str, Any]) -> pb.Replay:
    name = inputs.name_of(file)
    given = {key: value for key, value in options.items() if value}
    events = ctx.replay_log(inputs.read_bytes(file), name, **given)
    last = next(events)
    with click.progressbar(
        length=last.turns, label=name[-30:], file=sys.stderr, hidden=not sys.stderr.isatty()
    ) as bar:
        for event in events:
            bar.update(event.turns_done - last.turns_done)
            last = event
    return last.result


def _lines(result: pb.Replay) -> Iterator[str]:
    guess = " (a guess)" * result.budget.is_guess
    yield (
        f"{result.name}: {result.model or 'unknown model'}, {result.turns:,} turns,"
        f" budget {result.budget.tokens:,}{guess}"
    )
    yield from _table([result])
    if not result.scores[0].HasField("cost"):
        yield "The price is not known. Name a model with --model, or set its price."
    if not result.is_timed and result.turns > 1:
        yield "The file has no times, so the cache is taken never to expire."
    if result.unlogged_tokens:
        yield f"Added {result.unlogged_tokens:,} tokens for the unlogged prompt and tools."
    if result.HasField("recorded_cost"):
        yield (
            f"The log's own usage comes to {in_dollars(result.recorded_cost)},"
            f" for {result.recorded_turns:,} of the turns."
        )
    yield from result.notes


def _table(results: Sequence[pb.Replay]) -> Iterator[str]:
    is_priced = all(score.HasField("cost") for result in results for score in result.scores)
    edits, rows, whole = sum(result.edits for result in results), [_HEADINGS], 0.0
    for strategy, label in _STRATEGIES.items():
        scores = [s for result in results for s in result.scores if s.strategy == strategy]
        cost = sum(score.cost if is_priced else score.weighted_tokens for score in scores)
        whole = whole or cost
        rows.append(
            (
                label,
                in_dollars(cost, whole) if is_priced else "unknown",
                f"{cost / whole:.0%}" if whole else "",
                f"{max(score.largest_request for score in scores):,}",
                f"{sum(score.cuts for score in scores):,}",
                f"{sum(score.blind_edits for score in scores):,} of {edits:,}",
                f"{sum(score.turns_over_budget for score in scores):,}",
            )
        )
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *cells in rows:
        yield "  ".join(["", label.ljust(first), *map(str.rjust, cells, widths)])
