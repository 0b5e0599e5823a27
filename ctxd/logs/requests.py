"""Files that hold a provider's request, or only its messages."""

from typing import Any

from ctxd.errors import InvalidArgument
from ctxd.logs.model import Format, Reading
from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.dialects.parts import peek
from ctxd.messages.model import Json
from ctxd.messages.quoting import one_line
from ctxd.messages.recognition import HISTORY_KEYS, WRAPPER_KEYS
from ctxd.messages.request import read_request
from ctxd.messages.shapes import refuse_named

_RESPONSES_TYPES = ("message", "reasoning", "_call", "_output")
_USAGE_KEYS = {"input_tokens", "prompt_tokens", "promptTokenCount", "inputTokens", "usage"}
# Where batch files and loggers keep a call's request, and the rest of its arguments.
_HOLDERS = ("request", "body", "params", "kwargs", "request_body", "optional_params")
_ARGUMENTS = ("tools", "functions", "system", "instructions", "model")


def is_request(value: Any) -> bool:
    """A usage file counts its "messages", and a call to a tool has an "input" too."""
    return (
        isinstance(value, dict)
        and not {"role", "call_id"} & value.keys()
        and any(not isinstance(value.get(key, 0), int) for key in (*HISTORY_KEYS, *WRAPPER_KEYS))
    )


def holds_request(value: Any) -> bool:
    return is_request(value) or any(is_request(peek(value, key, dict)) for key in _HOLDERS)


def read_whole(value: Json, text: str, dialect: Dialect | None) -> Reading:
    """A request keeps its own bytes, unless a logger has moved its parts."""
    if not is_request(value):
        key = next(key for key in _HOLDERS if is_request(value.get(key)))
        note = f'Read the request under "{key}".'
        return Reading(Format.REQUEST, jsonio.dumps(value[key]), notes=(note,))
    moved, notes = {}, []
    for holder in _HOLDERS:
        for key in _ARGUMENTS:
            if not value.get(key) and (found := peek(value, holder, dict).get(key)):
                moved[key] = found
                notes.append(f'Took "{key}" from "{holder}".')
    body = jsonio.dumps(value | moved) if moved else text.strip(" \t\r\n\ufeff").encode()
    if (key := _holder_of_tools(value)) and not read_request(body, dialect).frame.tools:
        problem = f'The request has tools inside "{one_line(key, 64)}". Move them to "tools".'
        raise InvalidArgument("UNKNOWN_SHAPE", problem)
    return Reading(Format.REQUEST, body, notes=tuple(notes))


def _holder_of_tools(value: Json) -> str:
    return next((key for key, field in value.items() if peek(field, "tools", list)), "")


def read_messages(name: str, messages: list[Any], dialect: Dialect | None) -> Reading:
    objects = [message for message in messages if isinstance(message, dict)]
    if not any({"role", "parts", "call_id"} & each.keys() for each in objects):
        raise _no_messages(name, objects)
    key = dialect.history_key if dialect else _history_key(objects)
    return Reading(Format.MESSAGES, jsonio.dumps({key: messages}))


def _history_key(messages: list[Json]) -> str:
    if any("parts" in message for message in messages):
        return "contents"
    parts = [part for message in messages for part in peek(message, "content", list)]
    types = {peek(item, "type", str) for item in messages + parts}
    is_responses = any(t.endswith(_RESPONSES_TYPES) or t.startswith("input_") for t in types)
    is_responses &= not types & {"text", "tool_use", "tool_result"}
    return "input" if is_responses else "messages"


def _no_messages(name: str, objects: list[Json]) -> InvalidArgument:
    first = objects[0] if objects else {}
    if holds_request(first):
        problem = f"holds {len(objects):,} requests. Save the one that you mean by itself"
    elif _USAGE_KEYS & first.keys():
        problem = "holds token counts or a reply, not messages. Open the conversation's own file"
    elif "ts" in first and first.get("type") in ("say", "ask"):
        problem = (
            "holds what Cline, Roo or Kilo shows. Open api_conversation_history.json beside it"
        )
    elif first.get("type") == "session" and "cwd" in first:
        problem = "is a session of pi, which ctxd does not read. Save the request that pi sends"
    else:
        refuse_named("messages", first, 0)
        problem = (
            'is JSON, but has no "messages", "input" or "contents" and is no list of messages.'
            " To count it as text, use `ctxd count --text`"
        )
    return InvalidArgument("NOT_A_CONVERSATION", f"{name} {problem}.")
