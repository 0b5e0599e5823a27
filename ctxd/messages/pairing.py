"""Which result answers which call, and the order in which each provider wants them."""

from collections import defaultdict, deque
from itertools import product
from operator import attrgetter, itemgetter

from ctxd.messages.dialects import Dialect
from ctxd.messages.model import Block, Kind, Message, Role


def match_results(calls: list[Block], results: list[Block]) -> list[int | None]:
    """For each call, the index of its result.

    They pair by id. Where one side has none, as Gemini and Ollama allow, by name and then by order.
    """
    ids = [call.call_id for call in calls]
    if all(ids) and ids == [result.call_id for result in results]:
        return list(range(len(ids)))
    by_id: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, result in enumerate(results):
        by_id[result.call_id].append(index)
    answers = [
        by_id[call.call_id].popleft() if call.call_id and by_id.get(call.call_id) else None
        for call in calls
    ]
    if None in answers:
        _match_by_name(calls, results, answers)
    return answers


def _match_by_name(calls: list[Block], results: list[Block], answers: list[int | None]) -> None:
    used = set(answers)
    # By name, and by whether they have an id.
    free: defaultdict[tuple[str, bool], deque[int]] = defaultdict(deque)
    for index, result in enumerate(results):
        if index not in used:
            free[result.name, bool(result.call_id)].append(index)
    for position, call in enumerate(calls if free else ()):
        if answers[position] is None:
            keys = product((call.name, ""), (False, not call.call_id))
            if queues := [free[key] for key in keys if free.get(key)]:
                answers[position] = min(queues, key=itemgetter(0)).popleft()


def in_order(dialect: Dialect, model: list[Message], rest: list[Message]) -> bool:
    """Whether the results in `rest` stand where they must, after the model's messages."""
    waits = (i for i, message in enumerate(model) if any(not c.stays_open for c in message.calls))
    first = next(waits, None)
    if first is None:
        return True
    later = model[first + 1 :]
    if any(map(is_provider_item, later)) if dialect.itemised else later:
        return False
    if dialect.calls_share_entry and len(model) > 1:
        return False
    if dialect.itemised:
        rest = [message for message in rest if message.role is Role.USER or message.results]
    answering = [bool(message.results) for message in rest]
    if not _all_lead(answering) or (dialect.results_share_entry and sum(answering) > 1):
        return False
    if not dialect.results_lead:
        return True
    answers = rest[: sum(answering)]
    blocks = (block for each in answers for block in sorted(each.blocks, key=attrgetter("path")))
    return _all_lead([block.kind is Kind.TOOL_RESULT for block in blocks])


def is_provider_item(message: Message) -> bool:
    """Such as a web search that the provider ran itself. A program may still be running."""
    block = message.blocks[0]
    return block.kind is Kind.OPAQUE and not (block.stays_open or block.parent_id)


def is_running(step: list[Message]) -> bool:
    """Whether a step leaves one of the provider's own calls to go on in the next."""
    if any(message.opens_turn for message in step):
        return False
    blocks = [block for message in step for block in message.blocks]
    opened = {block.call_id for block in blocks if block.stays_open and block.kind is Kind.OPAQUE}
    opened |= {block.parent_id for block in blocks}
    return bool(opened - {"", *(block.closes for block in blocks)})


def _all_lead(flags: list[bool]) -> bool:
    return all(flags[: sum(flags)])
