"""File tracking and edit history over the socket, beside an empty call or the bare system calls."""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row, elapsed_ms, fresh_daemon, median_ms
from ctxd import Client

_FILES = 1000
_EVENTS = 10_000
_REPEATS = 300


def run() -> Iterator[Row]:
    with fresh_daemon() as ctx, tempfile.TemporaryDirectory() as folder:
        yield from _files(ctx, Path(folder))
        yield from _edits(ctx, Path(folder))
        yield _turns(ctx, Path(folder))


def _source(lines: int, seed: int = 0) -> str:
    return "".join(f"value_{line} = compute({seed}, {line * line})\n" for line in range(lines))


def _row(ctx: Client, name: str, value: float) -> Row:
    return Row(name, value, "ms", "an empty call", median_ms(ctx.status, _REPEATS))


def _files(ctx: Client, root: Path) -> Iterator[Row]:
    names = [f"package{number % 40}/module{number}.py" for number in range(_FILES)]
    for number, name in enumerate(names):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(_source(200, number))
    paths = [str(root / name) for name in names]
    # Files that were written this very moment are hashed on every look.
    time.sleep(0.1)
    chat, turns = ctx.conversation("files", workspace=root), itertools.cycle(names)

    def record() -> object:
        return chat.record_file(next(turns), "read")

    def states(suffix: str) -> Row:
        floor = median_ms(lambda: list(map(os.lstat, paths)))
        name = f"state of {_FILES:,} tracked files{suffix}"
        return Row(name, median_ms(chat.file_states), "ms", "lstat of each", floor)

    yield _row(ctx, "record a read of a new 200-line file", median_ms(record, _FILES))
    yield states("")
    yield _row(ctx, "record a repeated read", median_ms(record, _REPEATS))
    for _ in range(_EVENTS):
        record()
    yield _row(
        ctx, f"record a repeated read, after {_EVENTS:,} events", median_ms(record, _REPEATS)
    )
    yield states(f", after {_EVENTS:,} events")


def _turns(ctx: Client, root: Path) -> Row:
    """Each turn reads one of 20 files."""
    (root / "AGENTS.md").write_text("Never push to main.\n")

    def turns(workspace: Path | None) -> float:
        chat, numbers = ctx.conversation(f"turns in {workspace}", workspace), itertools.count()
        if workspace:
            chat.set_file_notices()
            chat.follow_rules()
        messages: list[dict[str, object]] = [{"role": "user", "content": "Read the modules."}]

        def turn() -> object:
            number = next(numbers)
            id, path = f"call{number}", f"package{number % 20}/module{number % 20}.py"
            call = {"type": "tool_use", "id": id, "name": "read_file", "input": {"path": path}}
            result = {
                "type": "tool_result",
                "tool_use_id": id,
                "content": (root / path).read_text(),
            }
            messages.append({"role": "assistant", "content": [call]})
            messages.append({"role": "user", "content": [result]})
            return chat.prepare({"model": "claude-sonnet-4-5", "messages": messages}, 1_000_000)

        return median_ms(turn, 100)

    name = "a turn that reads a file, with notices and rules"
    return Row(name, turns(root), "ms", "with no workspace", turns(None))


def _edits(ctx: Client, root: Path) -> Iterator[Row]:
    keys = itertools.count()

    def type_into(path: str) -> object:
        line, column = divmod(next(keys), 40)
        place = {"line": line * 13 % 100, "character": column}
        change = {"range": {"start": place, "end": place}, "text": "x"}
        return ctx.record_edit(path, [change], workspace=root)

    def keystroke(lines: int, suffix: str = "") -> Row:
        path = f"lines{lines}.py"
        ctx.record_edit(path, before=_source(lines), workspace=root)
        name = f"keystroke in a {lines:,}-line file{suffix}"
        return _row(ctx, name, median_ms(lambda: type_into(path), _REPEATS))

    def context(suffix: str) -> Row:
        """Each follows a keystroke, so that its tokens are not in the cache."""
        times = []
        for _ in range(_REPEATS):
            type_into("lines100.py")
            times.append(
                elapsed_ms(
                    lambda: ctx.edit_context("lines100.py", 50, workspace=root, model="gpt-4o")
                )
            )
        return _row(ctx, f"history context{suffix}", statistics.median(times))

    yield keystroke(100)
    yield keystroke(10_000)
    yield context("")
    for number in range(_EVENTS // 200):
        ctx.record_edit(f"other{number}.py", before=_source(100), workspace=root)
        for _ in range(200):
            type_into(f"other{number}.py")
    yield keystroke(10_000, f", after {_EVENTS:,} events")
    yield context(f", after {_EVENTS:,} events")
