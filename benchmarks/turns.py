"""The time of a turn over the socket, beside LangChain's exact trim and an empty call."""

import functools
import json
import statistics
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import psutil

from benchmarks.harness import (
    Row,
    conversations,
    elapsed_ms,
    fresh_daemon,
    load_judge,
    median_ms,
    percentile,
)
from ctxd import Client
from ctxd.tokens.tokenizer import tokenizer_for
from scripts.derive_openai_ranks import reference_encoding

Json = dict[str, Any]
BUDGET = 49_600


def run() -> Iterator[Row]:
    yield from _start_up()
    with fresh_daemon() as ctx:
        ctx.conversation("warm-up").prepare(chat_of(1))
        yield from _appending(ctx)
        yield from _whole_history(ctx)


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


def _whole_history(ctx: Client) -> Iterator[Row]:
    judge, count = load_judge(), functools.cache(tokenizer_for("gpt-4o").count)

    def turn_times(
        make: Callable[[], Callable[[Json], Json]], dialect: str, model: str
    ) -> list[float]:
        """The turns whose history is over the budget, as the judge picks them."""
        times = []
        for _, body in conversations(dialect):
            fit, key, size, done = make(), judge.history_key(body), 0, 0
            for length in judge.turns(body):
                size += judge.size(body[key][done:length], count)
                request, done = body | {key: body[key][:length], "model": model}, length
                elapsed = elapsed_ms(functools.partial(fit, request))
                times += [elapsed] * (
                    size + judge.size(body | {key: [], "model": ""}, count) > BUDGET
                )
        return times

    def ours() -> Callable[[Json], Json]:
        chat = ctx.conversation(uuid.uuid4().hex)
        return lambda body: dict(chat.prepare(body, budget=BUDGET).body)

    own = turn_times(ours, "openai-chat", "gpt-4o")
    peer = statistics.median(turn_times(_langchain, "openai-chat", "gpt-4o"))
    name = "LangChain `trim_messages`, median"
    yield Row("median turn over the budget, OpenAI chat", statistics.median(own), "ms", name, peer)
    yield Row("p99 turn, cuts included", percentile(own, 0.99), "ms", name, peer)
    yield Row(
        "the same median", statistics.median(own), "ms", "an empty call", median_ms(ctx.status, 500)
    )
    claude = turn_times(ours, "anthropic", "claude-sonnet-4-5")
    yield Row("median turn, Claude (up to 1.7 MB)", statistics.median(claude), "ms")
    yield Row("p99 turn, Claude", percentile(claude, 0.99), "ms")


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
