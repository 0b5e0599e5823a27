"""The time of a turn over the socket, beside LangChain's exact trim and an empty call."""

import functools
import json
import statistics
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import psutil

from benchmarks.harness import (
    Row,
    conversations,
    elapsed_ms,
    fresh_daemon,
    load_judge,
    percentile,
)
from benchmarks.scenes import Inputs
from ctxd import Client
from ctxd.tokens.tokenizer import tokenizer_for
from scripts.derive_openai_ranks import reference_encoding

Json = dict[str, Any]
BUDGET = 49_600
_ROUNDS = 3
# In seconds. A host waits for its model between turns, and the processor's caches go cold.
_PAUSE = 0.03


class Turn(NamedTuple):
    body: Json
    is_over: bool


Replay = list[Turn]


def run() -> Iterator[Row]:
    yield from _start_up()
    with _warm_daemon("gpt-4o") as ctx:
        yield from _appending(ctx)
        yield from _first_turn(ctx)
    invented = _replays([Inputs("gpt-4o").new_body(steps=170)])
    yield from _beside_langchain("an invented conversation", invented)
    yield from _beside_langchain("the same after a pause", invented, _PAUSE)
    recorded = _recorded("openai-chat", "gpt-4o")
    yield from _beside_langchain("recorded conversations", recorded)
    yield from _beside_langchain("the same after a pause", recorded, _PAUSE)
    yield from _claude()


def _start_up() -> Iterator[Row]:
    def first_count() -> float:
        with fresh_daemon() as ctx:
            elapsed = elapsed_ms(lambda: ctx.count_text("hello", "gpt-4o"))
            ctx.count_text("hello", "claude-sonnet-4-5")
            ctx.conversation("c").prepare(chat_of(1))
            memory.append(psutil.Process(ctx.status().pid).memory_info().rss / 2**20)
            return elapsed

    memory: list[float] = []
    yield Row(
        "from no daemon to the first count",
        statistics.median(first_count() for _ in range(5)),
        "ms",
    )
    yield Row("idle memory, after a turn and two tokenizers", max(memory), "MB")


def _appending(ctx: Client) -> Iterator[Row]:
    times: dict[int, list[float]] = {1000: [], 10_000: []}
    chats = {size: ctx.conversation(f"append-{size}") for size in times}
    revisions = {
        size: chats[size].prepare(chat_of(size // 2), budget=BUDGET).revision for size in times
    }

    def turn(size: int, body: Json) -> None:
        revisions[size] = chats[size].prepare(body, append_since=revisions[size]).revision

    for number in range(300):
        for size in times:
            body = {"messages": _step(size + number)}
            times[size].append(elapsed_ms(functools.partial(turn, size, body)))
    small, large = map(statistics.median, times.values())
    yield Row("appending at 10,000 messages", large, "ms", "at 1,000", small)


def _first_turn(ctx: Client) -> Iterator[Row]:
    inputs, trim = Inputs("gpt-4o"), _langchain()
    own, peer = [], []
    for _ in range(7):
        body = inputs.new_body(steps=500)
        own.append(_after(_PAUSE, functools.partial(_ours(ctx), body)))
        peer.append(_after(_PAUSE, functools.partial(trim, body)))
    beside = ("LangChain's median", statistics.median(peer))
    yield Row("a first turn on 1,000 unseen messages", statistics.median(own), "ms", *beside)


def _beside_langchain(name: str, replays: list[Replay], pause: float = 0) -> Iterator[Row]:
    """The two take turns, a conversation each, so that both meet the same noise."""
    own, peer, empty = [], [], []
    for _ in range(_ROUNDS):
        with _warm_daemon("gpt-4o") as ctx:
            for replay in replays:
                own += _timed(_ours(ctx), replay, pause)
                # It keeps no state, so it needs no turn that is not timed.
                peer += _timed(_langchain(), [turn for turn in replay if turn.is_over], pause)
            empty += [_after(pause, ctx.status) for _ in range(100)]
    median, beside = statistics.median(own), ("LangChain's median", statistics.median(peer))
    yield Row(f"median turn over the budget, {name}", median, "ms", *beside)
    yield Row("its p90", percentile(own, 0.9), "ms", *beside)
    yield Row("its p99, cuts included", percentile(own, 0.99), "ms", *beside)
    yield Row("its median again", median, "ms", "an empty call", statistics.median(empty))


def _claude() -> Iterator[Row]:
    model = "claude-sonnet-4-5"
    with _warm_daemon(model) as ctx:
        times = [ms for each in _recorded("anthropic", model) for ms in _timed(_ours(ctx), each)]
    yield Row("median turn, Claude (up to 1.7 MB)", statistics.median(times), "ms")
    yield Row("p99 turn, Claude", percentile(times, 0.99), "ms")


@contextmanager
def _warm_daemon(model: str) -> Iterator[Client]:
    with fresh_daemon() as ctx:
        ctx.conversation("warm-up").prepare(chat_of(1), model=model)
        yield ctx


def _recorded(dialect: str, model: str) -> list[Replay]:
    return _replays(body | {"model": model} for _, body in conversations(dialect))


def _replays(bodies: Iterable[Json]) -> list[Replay]:
    """The turns of each conversation that outgrows the budget, as the judge picks them."""
    judge, count, replays = load_judge(), tokenizer_for("gpt-4o").count, []
    for body in bodies:
        key, done, replay = judge.history_key(body), 0, []
        size = judge.size(body | {key: [], "model": ""}, count)
        for length in judge.turns(body):
            size, done = size + judge.size(body[key][done:length], count), length
            replay.append(Turn(body | {key: body[key][:length]}, size > BUDGET))
        replays += [replay] * (size > BUDGET)
    return replays


def _timed(fit: Callable[[Json], object], replay: Replay, pause: float = 0) -> list[float]:
    times = []
    for turn in replay:
        elapsed = _after(pause * turn.is_over, functools.partial(fit, turn.body))
        times += [elapsed] * turn.is_over
    return times


def _after(pause: float, work: Callable[[], object]) -> float:
    if pause:
        time.sleep(pause)
    return elapsed_ms(work)


def _ours(ctx: Client) -> Callable[[Json], object]:
    return functools.partial(ctx.conversation(uuid.uuid4().hex).prepare, budget=BUDGET)


@functools.cache
def _tiktoken() -> Any:
    return reference_encoding("o200k_base")


def _langchain() -> Callable[[Json], Json]:
    from langchain_core.messages import (
        BaseMessage,
        convert_to_messages,
        convert_to_openai_messages,
        trim_messages,
    )

    encoder = _tiktoken()

    def count(messages: list[BaseMessage]) -> int:
        calls = [json.dumps(c["args"]) for m in messages for c in getattr(m, "tool_calls", ())]
        texts = [*(message.text for message in messages), *calls]
        return 3 + 4 * len(messages) + sum(len(encoder.encode_ordinary(text)) for text in texts)

    def trim(body: Json) -> Json:
        messages = convert_to_messages(map(_with_function_calls, body["messages"]))
        kept = trim_messages(messages, max_tokens=BUDGET, token_counter=count, include_system=True)
        return body | {"messages": convert_to_openai_messages(kept)}

    return trim


def _with_function_calls(message: Json) -> Json:
    """LangChain takes no custom tool calls."""
    if not any("custom" in call for call in message.get("tool_calls") or ()):
        return message
    calls = [
        {
            "id": c["id"],
            "type": "function",
            "function": {"name": "custom", "arguments": json.dumps(c["custom"])},
        }
        if "custom" in c
        else c
        for c in message["tool_calls"]
    ]
    return message | {"tool_calls": calls}


def _step(number: int) -> list[Json]:
    arguments = json.dumps({"command": f"pytest tests/test_{number}.py"})
    call = {
        "id": f"call_{number}",
        "type": "function",
        "function": {"name": "bash", "arguments": arguments},
    }
    output = "".join(
        f"test_case_{number}_{line} passed in {number * line % 97} ms\n" for line in range(40)
    )
    return [
        {"role": "assistant", "content": "Running the next tests.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output},
    ]


def chat_of(steps: int) -> Json:
    history = [message for number in range(steps) for message in _step(number)]
    return {
        "model": "gpt-4o",
        "messages": [{"role": "user", "content": "Run the tests."}, *history],
    }
