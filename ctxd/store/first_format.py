"""Node identity and layout by the rules of schema 0001 and the export format "ctxd/1".

Those stored neither, so opening them needs the rules that they were written under. This file must
never change, and must use nothing of the present reading of messages.
"""

import re
from typing import Any

from blake3 import blake3

from ctxd.messages import jsonio

_Json = dict[str, Any]
_Path = tuple[str | int, ...]

_MARKS = ("ctxd", "cache_control", "prompt_cache_breakpoint")
_CHAT_REASONING = (
    *("reasoning_content", "reasoning", "thinking"),
    *("reasoning_details", "thinking_blocks"),
)
_GEMINI_NOT_TEXT = (
    *("thought", "functionCall", "function_call", "functionResponse", "function_response"),
    *("inlineData", "inline_data", "fileData", "file_data"),
)
_REMINDER = re.compile(r"\s*<(system-reminder|environment_details)>")
_HOST_ELEMENT = re.compile(
    r"\s*<((?:system|task|subagent|todo)[-_](?:reminder|notification|info|list)|reminder"
    r"|(?:environment|skill|session|editor|workspace)[-_](?:context|details|info)|ide_[a-z_]+"
    r"|command-(?:name|message)|local-command-caveat|current_datetime|turn_aborted|git_status"
    r"|(?:uploaded|attached)_files|additional_data|project_layout)(?: [^<>\n]{0,300})?>"
)


def identity_and_layout(dialect: str, raw: bytes) -> tuple[bytes, tuple[_Path, ...]]:
    entry, key = jsonio.loads(raw), "parts" if dialect == "gemini" else "content"
    paths = _paths(dialect, entry)
    ephemeral = [path for path in paths if _is_ephemeral(dialect, entry, path)]
    if len(ephemeral) == len(paths):
        ephemeral = []
    for path in sorted(filter(None, ephemeral), reverse=True):
        del _at(entry, path[:-1])[path[-1]]
    holders = [entry]
    for holder in holders:
        for name in (key, "tool_calls", "output"):
            if isinstance(holder.get(name), list):
                holders += [part for part in holder[name] if isinstance(part, dict)]
        for mark in _MARKS:
            holder.pop(mark, None)
    if isinstance(text := entry.get(key), str):
        kind = "input_text" if dialect == "openai-responses" else "text"
        entry[key] = [{"type": kind, "text": text}] if text else []
    identity = blake3(jsonio.dumps(entry, sort_keys=True)).digest(20)
    return identity, (*(path for path in paths if path not in ephemeral), *ephemeral)


def _paths(dialect: str, entry: _Json) -> list[_Path]:
    match dialect:
        case "gemini":
            is_bare_part = entry and "parts" not in entry and "role" not in entry
            return [()] if is_bare_part else _under(entry, "parts")
        case "openai-responses":
            is_message = (entry.get("type") or ("role" in entry and "message")) == "message"
            return _under(entry, "content") if is_message else [()]
        case "openai-chat":
            return _chat_paths(entry)
        case "anthropic" if isinstance(entry.get("output_config"), dict):
            return _under(entry, "content") or _present(entry, "output_config")
    return _under(entry, "content")


def _chat_paths(entry: _Json) -> list[_Path]:
    if entry["role"] in ("tool", "function"):
        return [()]
    content = _under(entry, "content") + _under(entry, "images")
    content += _present(entry, "audio", "refusal")
    if entry["role"] != "assistant":
        return content
    calls = _under(entry, "tool_calls") + _present(entry, "function_call")
    return _present(entry, *_CHAT_REASONING) + content + calls


def _under(entry: _Json, key: str) -> list[_Path]:
    value = entry.get(key)
    if isinstance(value, list):
        return [(key, index) for index in range(len(value))]
    return [] if value is None else [(key,)]


def _present(entry: _Json, *keys: str) -> list[_Path]:
    return [(key,) for key in keys if entry.get(key)]


def _at(value: Any, path: _Path) -> Any:
    for key in path:
        value = value[key]
    return value


def _is_ephemeral(dialect: str, entry: _Json, path: _Path) -> bool:
    role, part = entry.get("role") or "user", _at(entry, path)
    if role in ("assistant", "model"):
        return False
    own = part.get("ctxd") if isinstance(part, dict) else None
    is_users = role == "user" or dialect == "gemini"
    is_reminder = is_users and _is_reminder(_text_of(dialect, part))
    return bool((own or entry.get("ctxd") or {}).get("ephemeral", is_reminder))


def _text_of(dialect: str, part: Any) -> str:
    if not isinstance(part, dict):
        return str(part)
    if dialect == "gemini":
        is_text = not any(map(part.get, _GEMINI_NOT_TEXT))
    else:
        others = ("input_text", "output_text") if dialect == "openai-responses" else ()
        is_text = part.get("type") in ("text", *others)
    return str(part.get("text") or "") if is_text else ""


def _is_reminder(text: str) -> bool:
    if not _REMINDER.match(text):
        return False
    start = 0
    while (tag := _HOST_ELEMENT.match(text, start)) and (
        end := text.find(f"</{tag[1]}>", tag.end())
    ) >= 0:
        start = end + len(tag[1]) + len("</>")
    return not text[start:].strip()
