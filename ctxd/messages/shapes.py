"""Refuses requests in a shape that ctxd would misread, and names the shape where that is clear.

Frameworks keep messages in forms of their own, some of which pass for a provider's at a glance.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.dialects.parts import peek
from ctxd.messages.entries import read_entry
from ctxd.messages.frame import Frame
from ctxd.messages.model import Block, Entry, Json, Kind
from ctxd.messages.quoting import one_line
from ctxd.pacing import holds_any

_USE_PROXY = "Give its provider the base URL that `ctxd proxy` prints, or send typed messages."
_SEND_REQUEST = "Send the request body that the provider would get."


class _Shape(NamedTuple):
    name: str
    matches: Callable[[Json], object]
    advice: str = _USE_PROXY


def _parts(entry: Json) -> list[Json]:
    listed = peek(entry, "content", list) + peek(entry, "parts", list)
    return [part for part in listed if isinstance(part, dict)]


def _has_part(entry: Json, *types: str) -> bool:
    return any(part.get("type") in types for part in _parts(entry))


def _is_vercel(entry: Json) -> bool:
    keys = {(part.get("type") == "image", key) for part in _parts(entry) for key in part}
    return (
        _has_part(entry, "tool-call", "tool-result", "tool-approval-request", "step-start")
        or any({"type", "text"} <= p.keys() and p["type"] == "reasoning" for p in _parts(entry))
        or not keys.isdisjoint({(True, "image"), (False, "toolCallId"), (False, "mediaType")})
        or "toolInvocations" in entry
        or ("id" in entry and "parts" in entry and _has_part(entry, "text"))
    )


def _is_langchain(entry: Json) -> bool:
    calls = [call for call in peek(entry, "tool_calls", list) if isinstance(call, dict)]
    return (
        "lc" in entry
        or "additional_kwargs" in peek(entry, "data", dict)
        or entry.get("role", entry.get("type")) in ("human", "ai")
        or ("role" not in entry and "additional_kwargs" in entry)
        or any("args" in call and "function" not in call for call in calls)
    )


_SHAPES = (
    _Shape("a Pydantic AI message", lambda e: any("part_kind" in part for part in _parts(e))),
    _Shape("a Vercel AI SDK message", _is_vercel),
    _Shape(
        "a LangChain message",
        _is_langchain,
        "Convert it with `convert_to_openai_messages`, or use `ctxd proxy`.",
    ),
    _Shape("a LlamaIndex message", lambda e: peek(e, "blocks", list)),
    _Shape("a Semantic Kernel message", lambda e: "role" in e and peek(e, "items", list)),
    _Shape("an OpenAI Agents SDK item", lambda e: "callId" in e and "type" in e),
    _Shape("a pi message", lambda e: e.get("role") == "toolResult" or _has_part(e, "toolCall")),
    _Shape("an AutoGen message", lambda e: {"source", "content"} <= e.keys() and "role" not in e),
    _Shape(
        "a line of a Claude Code transcript",
        lambda e: "role" in peek(e, "message", dict) and "role" not in e,
        "Make a request of the file with `read_log`.",
    ),
    _Shape(
        "a line of a Codex session",
        lambda e: {"type", "payload"} <= e.keys(),
        "Make a request of the file with `read_log`.",
    ),
    _Shape(
        "a ShareGPT turn",
        lambda e: {"from", "value"} <= e.keys(),
        'Rename "from" to "role", with "user" or "assistant", and "value" to "content".',
    ),
)
# Where logs and frameworks keep calls, and providers do not.
_CALL_KEYS = ("toolCalls", "toolInvocations", "function_calls", "functionCalls", "tool_uses")
_CALL_SIGNS = tuple(b'"%b"' % key.encode() for key in _CALL_KEYS)
_TEXT_KEYS = {"text", "message", "value", "body", "parts", "content", "contents", "prompt"}
_PROMPT_KEYS = ("system_prompt", "systemPrompt", "system_message", "systemMessage", "preamble")
_SCHEMA_KEYS = {"parameters", "input_schema", "inputSchema", "function", "toolSpec"}


def read_known_entry(dialect: Dialect, raw: bytes, position: int) -> Entry:
    """An entry of a request. What is stored was accepted once, and is read with `read_entry`."""
    try:
        entry = read_entry(dialect, raw, position)
    except InvalidArgument as error:
        if error.reason == "MALFORMED_REQUEST":
            refuse_named(dialect.history_key, jsonio.loads(raw), position)
        raise
    blocks = entry.message.blocks
    might_hide_calls = entry.message.from_model and holds_any(raw, *_CALL_SIGNS)
    if not dialect.is_typed and (not blocks or might_hide_calls or any(map(_is_unread, blocks))):
        value = jsonio.loads(raw)
        refuse_named(dialect.history_key, value, position)
        keys = [*_CALL_KEYS, *(() if blocks else sorted(_TEXT_KEYS - {dialect.content_key}))]
        for key in filter(value.get, keys):
            problem = f'has content under "{key}", which a {dialect.name} message does not have'
            raise _unknown(dialect.history_key, position, problem, _SEND_REQUEST)
    return entry


def check_frame(frame: Frame) -> None:
    """Tools or a system prompt under a key of some other format would go uncounted."""
    dialect, found = frame.dialect, ""
    if not frame.system:
        found = next((key for key in _PROMPT_KEYS if frame.fields.get(key)), "")
    what = "a system prompt"
    if not found and not any(tool.name for tool in frame.tools):
        what = "tools"
        fields = dialect.flattened(frame.fields)
        found = next((key for key, value in fields.items() if _holds_tools(value)), "")
    if found:
        problem = (
            f'The request has {what} under "{one_line(found, 64)}", in a place or form that'
            f" a {dialect.name} request does not have. {_SEND_REQUEST}"
        )
        raise InvalidArgument("UNKNOWN_SHAPE", problem)


def _holds_tools(value: Any) -> bool:
    """A list of definitions, or an object that has them by name, as Vercel's AI SDK does."""
    if isinstance(value, dict):
        return any(
            isinstance(tool, dict) and "description" in tool and _SCHEMA_KEYS & tool.keys()
            for tool in value.values()
        )
    tools = [tool for tool in value if isinstance(tool, dict)] if isinstance(value, list) else []
    return any(
        _SCHEMA_KEYS & tool.keys() and peek(tool.get("function") or tool, "name", str)
        for tool in tools
    )


def _is_unread(block: Block) -> bool:
    if block.media:
        return not (block.media.data or block.media.url)
    if block.kind is Kind.TOOL_CALL:
        return not block.text
    return block.kind is Kind.OPAQUE or any(map(_is_unread, block.attachments))


def refuse_named(history_key: str, value: Any, position: int) -> None:
    for shape in _SHAPES if isinstance(value, dict) else ():
        if shape.matches(value):
            problem = f"is {shape.name}, which ctxd does not read"
            raise _unknown(history_key, position, problem, shape.advice) from None


def _unknown(history_key: str, position: int, problem: str, advice: str) -> InvalidArgument:
    message = f"{history_key}[{position}] {problem}. {advice}"
    return InvalidArgument("UNKNOWN_SHAPE", message, message_index=position)
