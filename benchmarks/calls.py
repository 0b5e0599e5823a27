"""The calls and commands that no other benchmark times, the furthest from an empty call first.

Each runs on an invented conversation of 20 messages and on one of 2,000, for Claude.
"""

import functools
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import Row, elapsed_ms, fresh_daemon, median_ms
from benchmarks.turns import BUDGET, chat_of
from ctxd import Client

Work = Callable[[], object]
MODEL = "claude-sonnet-4-5"
_REPEATS = 9


def run() -> Iterator[Row]:
    with fresh_daemon() as ctx, tempfile.TemporaryDirectory() as folder:
        timed = [*_unsized(ctx, Path(folder))]
        for steps in (10, 1000):
            sized = _sized(ctx, Path(folder), steps)
            timed += [(f"{name}, {2 * steps:,} messages", ms) for name, ms in sized]
        floor = median_ms(ctx.status, 500)
        for name, ms in sorted(timed, key=lambda pair: -pair[1]):
            yield Row(name, ms, "ms", "an empty call", floor)
        yield from _commands(Path(folder))


def _unsized(ctx: Client, folder: Path) -> Iterator[tuple[str, float]]:
    numbers = itertools.count()
    (folder / "AGENTS.md").write_text("Prefer small functions.\n" * 50)
    table: dict[str, Work] = {
        "count_text, a new sentence": lambda: ctx.count_text(f"Sentence {next(numbers)}.", MODEL),
        "count_batch, 100 new": lambda: ctx.count_batch(
            (f"No. {next(numbers)}" for _ in range(100)), MODEL
        ),
        "budget": lambda: ctx.budget(MODEL),
        "models": lambda: ctx.models("claude"),
        "classify_error": lambda: ctx.classify_error("prompt is too long: 9 tokens > 8 maximum"),
        "context_tools": lambda: ctx.context_tools("anthropic"),
        "settings": ctx.settings,
        "size_policy": ctx.size_policy,
        "update_settings": lambda: ctx.update_settings(
            {"fitting.exempt_tools": [f"t{next(numbers)}"]}
        ),
        "statistics": ctx.statistics,
        "list_rules": lambda: ctx.list_rules(folder),
        "toggle_rule": lambda: ctx.toggle_rule(
            "AGENTS.md", next(numbers) % 2 == 0, workspace=folder
        ),
        "render_rules": lambda: ctx.render_rules(folder, model=MODEL),
    }
    return ((name, median_ms(work, 3 * _REPEATS)) for name, work in table.items())


def _sized(ctx: Client, folder: Path, steps: int) -> Iterator[tuple[str, float]]:
    body, numbers = chat_of(steps) | {"model": MODEL}, itertools.count()
    (folder / f"{steps}.json").write_text(json.dumps(body))
    chat, forks = ctx.conversation(str(steps)), []

    def turn() -> int:
        return chat.prepare(body, budget=BUDGET).tokens

    def usage() -> float:
        tokens = turn()
        return elapsed_ms(lambda: chat.record_usage(tokens))

    turn()
    table: dict[str, Work] = {
        "count": lambda: ctx.count(body),
        "fit": lambda: ctx.fit(body, budget=BUDGET),
        "first turn": lambda: ctx.conversation(f"new{steps}-{next(numbers)}").prepare(
            body, budget=BUDGET
        ),
        "dry run": lambda: chat.prepare(body, budget=BUDGET, dry_run=True),
        "pin and unpin": lambda: chat.unpin(chat.pin("A rule.")),
        "describe": chat.describe,
        "history, a page of 100": lambda: chat.history(limit=100, max_characters=200),
        "list_context": chat.list_context,
        "grep of the history": lambda: chat.grep("test_case_7_3 "),
        "condense, as a preview": lambda: list(chat.condense(preview=True)),
        "watch, replaying": lambda: list(chat.watch(replay_only=True)),
        "export": lambda: chat.export(folder / f"export{steps}-{next(numbers)}"),
        "fork": lambda: forks.append(chat.fork(f"fork{steps}-{next(numbers)}")),
        "first use of a fork, as after a restart": lambda: forks[
            next(numbers) % _REPEATS
        ].describe(),
        "delete": lambda: forks.pop().delete(),
        "conversations": ctx.conversations,
        "gc, as a dry run": lambda: ctx.gc(max_bytes=1, dry_run=True),
    }
    yield from ((name, median_ms(work, _REPEATS)) for name, work in table.items())
    yield "record_usage", statistics.median(usage() for _ in range(_REPEATS))


def _commands(folder: Path) -> Iterator[Row]:
    def command_ms(*arguments: str) -> float:
        run = functools.partial(
            subprocess.run, check=True, capture_output=True, cwd=folder, input=b""
        )
        return median_ms(lambda: run([sys.executable, *arguments]), _REPEATS)

    floor = command_ms("-c", "import grpc, google.protobuf.message_factory")
    for line in (
        "ensure",
        "status",
        "count 10.json",
        "count 1000.json",
        "fit 1000.json --window 64000",
        "limits gpt-5",
        "truncate-text 10.json",
        "context grep -c 1000 test_case_7_3",
        "conversations list",
        "inspect 1000",
        "condense 1000.json",
        "settings get",
        "rules list",
        "doctor",
    ):
        yield Row(
            f"`ctxd {line}`", command_ms("-m", "ctxd", *line.split()), "ms", "importing gRPC", floor
        )
