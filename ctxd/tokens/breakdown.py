"""The count of a whole request, and where its tokens go."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from ctxd.messages.model import Kind, Message, Role
from ctxd.messages.steps import split_steps
from ctxd.pacing import paced
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.counter import Cost, Counter, lapsed_doubt

_SHARE = {
    Kind.TEXT: "text",
    Kind.IMAGE: "images",
    Kind.TOOL_CALL: "tool_calls",
    Kind.TOOL_RESULT: "tool_results",
    Kind.REASONING: "reasoning",
    Kind.OPAQUE: "opaque",
}


class Breakdown(Struct, frozen=True):
    """Tokens by kind. A tool result's figure includes the images in it."""

    system: int
    tools: int
    text: int
    images: int
    tool_calls: int
    tool_results: int
    reasoning: int
    opaque: int
    framing: int


class RequestCount(Struct, frozen=True):
    tokens: int
    accuracy: Accuracy
    # Headroom to leave on top of `tokens`.
    doubt: int
    # Sums to `tokens`.
    by_kind: Breakdown
    # One figure for each message. With `frame`, they sum to `tokens`.
    by_message: tuple[int, ...]
    frame: int


def count_request(counter: Counter, messages: Sequence[Message]) -> RequestCount:
    frame = counter.frame_cost
    runs = (messages[step.start : step.stop] for step in split_steps(messages))
    costs = [cost for run in paced(runs) for cost in counter.messages(run)]
    costs = _as_read(counter, messages, costs)
    turn = next((i for i in reversed(range(len(messages))) if messages[i].opens_turn), 0)
    shares = dict.fromkeys(Breakdown.__struct_fields__, 0)
    shares |= {"system": frame.system, "tools": frame.tools, "framing": frame.framing}
    by_message = [cost.tokens - cost.lapsing * (index < turn) for index, cost in enumerate(costs)]
    lapsed = sum(cost.lapsing for cost in costs[:turn])
    hidden = sum(cost.hidden for cost in costs)
    shares["reasoning"] += hidden - lapsed
    shares["framing"] += sum(cost.framing for cost in costs) - hidden
    for message, cost in zip(messages, costs, strict=True):
        for block, tokens in zip(message.blocks, cost.blocks, strict=True):
            shares["system" if message.role is Role.SYSTEM else _SHARE[block.kind]] += tokens
    return RequestCount(
        frame.tokens + sum(by_message),
        max([frame.accuracy, *(cost.accuracy for cost in costs)]),
        frame.doubt + sum(cost.doubt for cost in costs) - lapsed_doubt(lapsed),
        Breakdown(**shares),
        tuple(by_message),
        frame.tokens,
    )


def free(cost: Cost) -> Cost:
    """The cost of a message that is sent, and that the model does not read."""
    return Cost((0,) * len(cost.blocks), 0, cost.accuracy)


def cleared(message: Message, cost: Cost) -> Cost:
    """A system message's cost once a later message of the user's has cleared it."""
    kept = [size * (not b.clears) for b, size in zip(message.blocks, cost.blocks, strict=True)]
    if not any(block.clears for block in message.blocks):
        return cost
    return replace(cost, blocks=tuple(kept)) if any(kept) else free(cost)


def _as_read(counter: Counter, messages: Sequence[Message], costs: list[Cost]) -> list[Cost]:
    newest_first = range(len(messages))[::-1]
    summary = next((i for i in newest_first if messages[i].compacts), 0)
    follows_model = any(message.from_model for message in messages[:summary])
    unread = summary if counter.dialect.skips_to_summary(follows_model) else 0
    last_user = next((i for i in newest_first if messages[i].role is Role.USER), 0)
    for index, message in enumerate(messages[: max(unread, last_user)]):
        if index < unread:
            costs[index] = free(costs[index])
        elif message.role is Role.SYSTEM:
            costs[index] = cleared(message, costs[index])
    return costs
