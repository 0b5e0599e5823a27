"""Claude Code's sessions: a tree of lines, each of which names its parent.

A reply is split into a line for each block. The results of parallel calls hang from their own
calls, so they lie beside the path from the root to the last line.
"""

from typing import Any

from ctxd.logs.model import (
    SUMMARIES,
    Call,
    Format,
    LoggedUsage,
    Reading,
    left_out,
    model_named,
    seconds_of,
    tokens_in,
)
from ctxd.messages import jsonio
from ctxd.messages.dialects import ANTHROPIC
from ctxd.messages.dialects.parts import peek
from ctxd.messages.model import Json

_BOOKKEEPING = ("file-history-snapshot", "queue-operation")


def recognises(lines: list[Json]) -> bool:
    return any(
        (_is_message(line) and line.get("type") in ("user", "assistant"))
        or "leafUuid" in line
        or line.get("type") in _BOOKKEEPING
        for line in lines
    )


def read(lines: list[Json]) -> Reading:
    lines = _without_repeats(lines)
    own = [line for line in lines if not _is_side_chain(line)]
    # A sub-agent's own file holds nothing but its side chain.
    own = own if any(map(_is_message, own)) else lines
    kept = _branch(own)
    messages, calls = _messages(kept)
    model = next((call.model for call in reversed(calls.values()) if call.model), "")
    summaries = [line for line in own if line.get("isCompactSummary")]
    notes = left_out(
        {
            "lines of sub-agents": _spoken(lines) - _spoken(own),
            "lines of abandoned branches": _spoken(own) - _spoken(kept),
            SUMMARIES: len(summaries) - sum(bool(line.get("isCompactSummary")) for line in kept),
        }
    )
    body = jsonio.dumps(({"model": model} if model else {}) | {"messages": messages})
    return Reading(Format.CLAUDE_CODE, body, ANTHROPIC, calls, notes)


def _is_message(line: Json) -> bool:
    return {"role", "content"} <= peek(line, "message", dict).keys()


def _is_side_chain(line: Json) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _spoken(lines: list[Json]) -> int:
    return sum(_is_message(line) and not line.get("isCompactSummary") for line in lines)


def _without_repeats(lines: list[Json]) -> list[Json]:
    """A session that is resumed may write its earlier lines again."""
    first: dict[object, Json] = {}
    for index, line in enumerate(lines):
        if peek(line, "uuid", str) or _is_message(line):
            first.setdefault(peek(line, "uuid", str) or index, line)
    return list(first.values())


def _branch(lines: list[Json]) -> list[Json]:
    """The lines of the branch that the session ended on, in the order of the file."""
    path = _path(lines)
    replies = {_reply_id(lines[index]) for index in path} - {""}
    path |= {index for index, line in enumerate(lines) if _reply_id(line) in replies}
    waiting = {id for index in path for id in _ids(lines[index], "tool_use", "id")}
    waiting -= {id for index in path for id in _ids(lines[index], "tool_result", "tool_use_id")}
    kept: list[Json] = []
    has_reply = False
    for index, line in enumerate(lines):
        answered = _ids(line, "tool_result", "tool_use_id") & waiting
        waiting -= answered
        if (index in path or answered) and not (has_reply and line.get("isCompactSummary")):
            kept.append(line)
            has_reply |= line.get("type") == "assistant"
    return kept


def _path(lines: list[Json]) -> set[int]:
    places = {peek(line, "uuid", str): index for index, line in enumerate(lines)}
    index = max((index for index, line in enumerate(lines) if _is_message(line)), default=-1)
    path = set()
    while index >= 0:
        path.add(index)
        line = lines[index]
        parent = peek(line, "parentUuid", str) or peek(line, "logicalParentUuid", str)
        goes_on = line.get("subtype") == "compact_boundary" or line.get("isCompactSummary")
        if not (parent or goes_on) and "parentUuid" in line:
            break
        # Where a parent was never written, the line before stands for it.
        index = min(places.get(parent, index) if parent else index, index - 1)
    return path


def _reply_id(line: Json) -> str:
    return peek(peek(line, "message", dict), "id", str) if line.get("type") == "assistant" else ""


def _ids(line: Json, kind: str, key: str) -> set[str]:
    blocks = peek(peek(line, "message", dict), "content", list)
    return {peek(block, key, str) for block in blocks if peek(block, "type", str) == kind}


def _messages(lines: list[Json]) -> tuple[list[Json], dict[int, Call]]:
    messages: list[Json] = []
    calls: dict[int, Call] = {}
    replies: dict[str, Json] = {}
    sent_at = None
    for line in lines:
        role, blocks = _said(line)
        if not blocks:
            continue
        message = replies.get(_reply_id(line))
        if not message and messages and messages[-1]["role"] == role:
            message = messages[-1]
        if not message:
            message = {"role": role, "content": []}
            messages.append(message)
        if role == "assistant" and message is messages[-1]:
            # Behind some gateways, only a reply's last line has its usage.
            call = calls.setdefault(len(messages) - 1, _call(line["message"], sent_at))
            if not call.usage:
                calls[len(messages) - 1] = _call(line["message"], call.at)
        message["content"] += blocks
        if _reply_id(line):
            replies[_reply_id(line)] = message
        sent_at = seconds_of(line.get("timestamp")) or sent_at
    for message in messages:
        message["content"].sort(key=lambda block: peek(block, "type", str) != "tool_result")
    return messages, calls


def _said(line: Json) -> tuple[str, list[Any]]:
    if _is_message(line):
        # Claude Code shows errors and the like as replies, which no model wrote.
        is_made_up = line["message"].get("model") == "<synthetic>" or line.get("isApiErrorMessage")
        return peek(line["message"], "role", str), [] if is_made_up else _blocks(
            line["message"]["content"]
        )
    attachment = peek(line, "attachment", dict)
    if attachment.get("type") == "queued_command":
        return "user", _blocks(attachment.get("prompt"))
    rendered = (each for each in peek(line, "rendered", list) if isinstance(each, dict))
    return "user", [block for each in rendered for block in _blocks(each.get("content"))]


def _blocks(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    return [{"type": "text", "text": content}] if content else []


def _call(reply: Json, at: float | None) -> Call:
    usage = peek(reply, "usage", dict)
    keys = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    plain, read, written = tokens_in(usage, *keys)
    (long,) = tokens_in(peek(usage, "cache_creation", dict), "ephemeral_1h_input_tokens")
    tokens = plain + read + written
    reported = LoggedUsage(tokens, read, written, min(long, written)) if tokens else None
    return Call(at, model_named(peek(reply, "model", str)), reported)
