"""The daemon's CPU time and peak memory for ten times the usual input, beside linear growth."""

import json
import threading
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from benchmarks.harness import Row, fresh_daemon
from benchmarks.stalls import unseen_text
from ctxd import Client

_MODEL = "claude-sonnet-4-5"
_USUAL_BYTES = 2_000_000
_STEP_BYTES = 2000
_MEASURES = (("CPU time", "ms"), ("added memory", "MB"))


def tool_loop(text: str) -> dict[str, Any]:
    messages: list[Any] = [{"role": "user", "content": "Fix the build."}]
    for at in range(0, len(text), _STEP_BYTES):
        call = {"type": "tool_use", "id": f"c{at}", "name": "bash", "input": {"command": f"t{at}"}}
        output = text[at : at + _STEP_BYTES]
        result = {"type": "tool_result", "tool_use_id": f"c{at}", "content": output}
        messages += [
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    return {"model": _MODEL, "max_tokens": 1000, "messages": messages}


def _offload_and_grep(ctx: Client, text: str) -> None:
    chat = ctx.conversation(str(len(text)))
    chat.grep(r"\w+z\.$", chat.offload(text * 5).id)


def _repair(ctx: Client, text: str) -> None:
    """One message of calls that share an id and have no result."""
    body = tool_loop("x")
    body["messages"][1]["content"] *= len(text) // _STEP_BYTES
    ctx.fit(body, window=2_000_000)


def claude_code_log(text: str) -> bytes:
    lines = []
    for at, message in enumerate(tool_loop(text)["messages"]):
        place = {"uuid": str(at), "parentUuid": str(at - 1) if at else None}
        said = message | {"id": str(at), "model": _MODEL}
        lines.append(json.dumps({"type": message["role"], "message": said} | place))
    return "\n".join(lines).encode()


def _replay(ctx: Client, text: str) -> None:
    """The usual session has 200 turns."""
    list(ctx.replay_log(claude_code_log(text[: len(text) // 5])))


_WORK: dict[str, Callable[[Client, str], object]] = {
    "count a request": lambda ctx, text: ctx.count(tool_loop(text)),
    "fit a request": lambda ctx, text: ctx.fit(tool_loop(text)),
    "a first turn": lambda ctx, text: ctx.conversation(str(len(text))).prepare(tool_loop(text)),
    "count a log": lambda ctx, text: ctx.read_log(claude_code_log(text), count_only=True),
    "replay a log": _replay,
    "repair a step": _repair,
    "offload and grep": _offload_and_grep,
}


def _cost(work: Callable[[Client, str], object], text: str) -> tuple[float, float]:
    """Milliseconds and megabytes, in a new daemon that has done the same with a little text."""
    with fresh_daemon() as ctx:
        work(ctx, text[:20_000])
        daemon, done = psutil.Process(ctx.status().pid), threading.Event()
        memory, began = [daemon.memory_info().rss], sum(daemon.cpu_times()[:2])

        def sample() -> None:
            while not done.wait(0.002):
                memory.append(daemon.memory_info().rss)

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            work(ctx, text)
        finally:
            done.set()
            sampler.join()
        return 1e3 * (sum(daemon.cpu_times()[:2]) - began), (max(memory) - memory[0]) / 1e6


def run() -> Iterator[Row]:
    text = unseen_text(10 * _USUAL_BYTES, 0)
    for name, work in _WORK.items():
        costs = zip(_cost(work, text), _cost(work, text[:_USUAL_BYTES]), strict=True)
        for (what, unit), (large, usual) in zip(_MEASURES, costs, strict=True):
            yield Row(f"{name}, {what}", large, unit, "10 x that of a tenth", 10 * usual)
