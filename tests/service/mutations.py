"""Request bodies with every kind of part, and seeded damage to them."""

import copy
import json
from functools import cache

from google.protobuf.descriptor import FieldDescriptor

from ctxd.messages.jsonio import well_formed
from tests.histories import DIALECTS, Script, prose

_PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
_URL = f"data:image/png;base64,{_PNG}"
_SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "A file.", "enum": ["a", "b"], "default": "a"},
        "more": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/n"}, {"type": "null"}]}},
    },
    "required": ["path"],
    "$defs": {"n": {"type": ["integer", "null"]}},
}
_FUNCTION = {"name": "bash", "description": "Runs it.", "parameters": _SCHEMA}
_NOTE = {"text": "It is noon.", "ctxd": {"origin": "injected", "ephemeral": True}}
# For each dialect, the parts of one more user message, and more top-level fields.
_MORE = {
    "anthropic": (
        [
            {
                "type": "image",
                "source": {"type": "base64", "media_type": "image/png", "data": _PNG},
            },
            {"type": "document", "source": {"type": "text", "data": "Notes."}},
            {"type": "text", "text": "Look.", "cache_control": {"type": "ephemeral"}},
            {"type": "text", **_NOTE},
        ],
        {
            "tools": [{"name": "bash", "input_schema": _SCHEMA, "defer_loading": False}],
            "system": [{"type": "text", "text": "Be brief."}],
            "thinking": {"type": "enabled", "budget_tokens": 1024},
            "tool_choice": {"type": "tool", "name": "bash"},
            "output_format": {"type": "json_schema", "schema": _SCHEMA},
        },
    ),
    "openai-chat": (
        [
            {"type": "image_url", "image_url": {"url": _URL, "detail": "low"}},
            {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
            {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBERi0="}},
            {"type": "text", **_NOTE},
        ],
        {
            "tools": [{"type": "function", "function": _FUNCTION}],
            "tool_choice": {"type": "function", "function": {"name": "bash"}},
            "response_format": {"type": "json_schema", "json_schema": {"schema": _SCHEMA}},
            "options": {"num_ctx": 4096, "num_predict": 100},
        },
    ),
    "openai-responses": (
        [
            {"type": "input_image", "image_url": _URL},
            {"type": "input_file", "file_id": "file_1"},
            {"type": "input_text", **_NOTE},
        ],
        {
            "tools": [{"type": "function", **_FUNCTION}, {"type": "web_search"}],
            "text": {"format": {"type": "json_schema", "name": "n", "schema": _SCHEMA}},
            "max_output_tokens": 100,
        },
    ),
    "gemini": (
        [
            {"inlineData": {"mimeType": "image/png", "data": _PNG}},
            {"fileData": {"mimeType": "video/mp4", "fileUri": "files/1"}},
            _NOTE,
        ],
        {
            "tools": [{"functionDeclarations": [_FUNCTION]}],
            "generationConfig": {"maxOutputTokens": 100, "responseSchema": _SCHEMA},
        },
    ),
}

ODD_TEXTS = (
    *(
        "",
        " ",
        "\0",
        "\ud83d",
        "\r\n",
        "😀",
        "\u0301",
        "İ",
        "<|endoftext|>",
        "#",
        "{",
        "[]",
        "null",
    ),
    *("data:", "data:image/png;base64,é", _PNG[:30], "context:0", "<system-reminder>", "9" * 5000),
    *('{"a":"\\ud83d"}', "[" * 3000, " " * 3000, prose(1500)),
)
_ODD_VALUES = (None, True, False, 0, -1, 2**31, 10**30, 1e308, 0.5, [], {}, [[]], [None], [{}])
_ODD_NUMBERS = (0, 1, -1, 3, 99, 2**31 - 1)


def rich_body(dialect):
    script = Script(dialect).step(prose(200), "ok", thought="Hm.", text="Two calls.")
    script.step(prose(200, 1), tool="read_file", arguments={"path": "a.py"}).say("Done.")
    parts, script.extra = _MORE[dialect]
    script.entries.append({"role": "user", "parts" if dialect == "gemini" else "content": parts})
    return json.loads(json.dumps(script.step(prose(200, 2), thought="So.").body()))


def odd_value(rng):
    return copy.deepcopy(rng.choice(rng.choice([_ODD_VALUES, ODD_TEXTS])))


def mutated(rng, value):
    """Parts are replaced, dropped, wrapped, or grafted in from a body of any dialect."""
    for _ in range(rng.choice([1, 1, 2, 4])):
        if not (places := list(_places(value))):
            break
        holder, key = rng.choice(places)
        donor_key, donor = copy.deepcopy(rng.choice(_donors()))
        match rng.randrange(7):
            case 0:
                del holder[key]
            case 1:
                holder[key] = [holder[key]]
            case 2 if isinstance(holder, dict):
                holder[str(donor_key)] = rng.choice([donor, odd_value(rng)])
            case 2:
                holder.insert(rng.randrange(len(holder)), copy.deepcopy(holder[key]))
            case 3:
                alike = [each for name, each in _donors() if name == key]
                holder[key] = copy.deepcopy(rng.choice(alike or [donor]))
            case _:
                holder[key] = odd_value(rng)
    return value


def damaged_bytes(rng, data):
    at = rng.randrange(len(data))
    piece = rng.choice([b"", b"\xff", b"\xed\xa0\xbd", b"\0", b'"', b"\\", b"1e999", b"[" * 5000])
    return data[:at] + piece + data[at + rng.choice([0, 1, 20, len(data)]) :]


def mutated_message(rng, message):
    """Fields of a protobuf message are set, cleared or added to, whichever it had before."""
    for _ in range(rng.choice([1, 2, 4, 8])):
        holder = rng.choice(list(_messages(message)))
        field = rng.choice(holder.DESCRIPTOR.fields)
        if rng.random() < 0.2:
            holder.ClearField(field.name)
        elif field.message_type:
            inner = getattr(holder, field.name)
            inner.add() if field.is_repeated else inner.SetInParent()
        elif field.is_repeated:
            getattr(holder, field.name).append(_scalar(rng, field))
        else:
            setattr(holder, field.name, _scalar(rng, field))
    return message


def _scalar(rng, field):
    text = well_formed(rng.choice(ODD_TEXTS))
    choices = {
        FieldDescriptor.TYPE_STRING: text,
        FieldDescriptor.TYPE_BYTES: text.encode(),
        FieldDescriptor.TYPE_BOOL: True,
    }
    return choices.get(field.type, rng.choice(_ODD_NUMBERS))


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _messages(inner)


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


@cache
def _donors():
    return [(key, holder[key]) for each in DIALECTS for holder, key in _places(rich_body(each))]
