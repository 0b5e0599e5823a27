"""The entry that takes an erased one's place.

It is built afresh, since any field may hold the secret. Only what keeps the history valid carries
over: the role, and the ids and tool names that pair calls with results.
"""

from collections.abc import Callable
from typing import Any

from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.dialects.base import locate
from ctxd.messages.model import Block, Entry, Json, Kind, Role

_PAIRED = (Kind.TOOL_CALL, Kind.TOOL_RESULT)
_TIES = ("call_id", "caller", "async", "async_", "approval_request_id", "server_label")
_STRUCTURE = (*_TIES, "role", "type", "id", "name", "status", "execution", "modalities")
# Items that are no call or result of the host's, but that another item needs.
_TIED_ITEMS = ("program_output", "mcp_approval_request", "mcp_approval_response")


def tombstone(dialect: Dialect, entry: Entry, text: str) -> bytes:
    return jsonio.dumps(_BUILDERS[dialect.name](jsonio.loads(entry.raw), entry, text))


def _paired(entry: Entry) -> list[Block]:
    return [b for b in entry.message.blocks if b.kind in _PAIRED]


def _kept(value: Json, *keys: str) -> Json:
    return {key: value[key] for key in keys if key in value}


def _arguments(old: object, text: str) -> object:
    return {"erased": text} if isinstance(old, dict) else jsonio.to_text({"erased": text})


def _is_served(block: Block) -> bool:
    return block.kind is Kind.OPAQUE and bool(block.call_id or block.parent_id)


def _anthropic(value: Json, entry: Entry, text: str) -> Json:
    parts = []
    for block in (b for b in entry.message.blocks if b.kind in _PAIRED or _is_served(b)):
        part = locate(value, block.path)
        kept = _kept(part, *_STRUCTURE, "tool_use_id", "is_error", "server_name")
        if not block.closes and block.kind is not Kind.TOOL_RESULT:
            parts.append(kept | {"input": _arguments(part.get("input", {}), text)})
        elif part["type"] in ("tool_result", "mcp_tool_result"):
            parts.append(kept | {"content": [{"type": "text", "text": text}]})
        else:
            error = {"type": f"{part['type']}_error", "error_code": "unavailable"}
            parts.append(kept | {"content": error})
    if text not in jsonio.to_text(parts):
        parts.append({"type": "text", "text": text})
    return {"role": value["role"], "content": parts}


def _gemini(value: Json, entry: Entry, text: str) -> Json:
    parts: list[Json] = []
    for block in _paired(entry):
        names = {"name": block.name} | ({"id": block.call_id} if block.call_id else {})
        if block.kind is Kind.TOOL_CALL:
            parts.append({"functionCall": names | {"args": {"erased": text}}})
        else:
            parts.append({"functionResponse": names | {"response": {"output": text}}})
    role = value.get("role") or ("model" if entry.message.from_model else "user")
    return {"role": role, "parts": parts or [{"text": text}]}


def _chat(value: Json, entry: Entry, text: str) -> Json:
    def function(old: Json) -> Json:
        return _kept(old, "name") | {"arguments": _arguments(old.get("arguments"), text)}

    def call(old: Json) -> Json:
        if old.get("custom"):
            return {"custom": _kept(old["custom"], "name") | {"input": text}}
        return {"function": function(old.get("function") or old)}

    names = ("tool_call_id", "tool_name", "name") if entry.message.role is Role.TOOL else ()
    new = _kept(value, "role", *names) | {"content": text}
    if entry.message.from_model and value.get("tool_calls"):
        new["tool_calls"] = [_kept(old, "id", "type") | call(old) for old in value["tool_calls"]]
    if entry.message.from_model and value.get("function_call"):
        new["function_call"] = function(value["function_call"])
    return new


def _responses(value: Json, entry: Entry, text: str) -> Json:
    if not _paired(entry) and value.get("type") not in _TIED_ITEMS:
        role = Role.USER if entry.message.role is Role.TOOL else entry.message.role
        return {"role": value.get("role", role), "content": text}
    kept = _kept(value, "type", "name", *_TIES)
    match value.get("type"):
        case "function_call":
            return kept | {"arguments": _arguments("", text)}
        case "custom_tool_call":
            return kept | {"input": text}
        case "function_call_output" | "custom_tool_call_output":
            return kept | {"output": text}
    # A built-in tool's items have shapes of their own, which must stay.
    return {key: item if key in _STRUCTURE else _blanked(item, text) for key, item in value.items()}


def _blanked(value: Any, text: str) -> Any:
    if isinstance(value, dict):
        value = value | {"env": {}} if "env" in value else value
        return {key: item if key == "type" else _blanked(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_blanked(item, text) for item in value]
    return text if isinstance(value, str) else value


_BUILDERS: dict[str, Callable[[Json, Entry, str], Json]] = {
    "anthropic": _anthropic,
    "typed": _anthropic,
    "gemini": _gemini,
    "openai-chat": _chat,
    "openai-responses": _responses,
}
