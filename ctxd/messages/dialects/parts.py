"""Reads and builds the parts of JSON that the dialects have in common."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from ctxd.errors import InvalidArgument
from ctxd.messages.frame import Choice, Tool
from ctxd.messages.jsonio import to_text
from ctxd.messages.model import Block, Json, JsonPath, Kind, Media, Role

T = TypeVar("T")

ANNOTATION = "ctxd"
# What stands between two texts that are joined.
PARAGRAPH = "\n\n"
# Anthropic's, which typed messages use too, and OpenAI's.
CACHE_MARKER, BREAKPOINT = "cache_control", "prompt_cache_breakpoint"
CACHE_MARKERS = (CACHE_MARKER, BREAKPOINT)
_SCHEMA_KEYS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "parametersJsonSchema",
    "parameters_json_schema",
)
_CHOICES = {"none": Choice.NONE, "any": Choice.ANY, "required": Choice.ANY}
SYSTEM_ROLE = re.compile(rb'"role"\s*:\s*"(?:system|developer)"')
_JSON_NAMES: dict[type, str] = {str: "a string", list: "a list", dict: "an object"}


class Marker(NamedTuple):
    """A cache marker to place."""

    # One of CACHE_MARKERS, for the dialects that can carry either.
    key: str
    # The provider's name for its lifetime. Empty: the usual one.
    ttl: str = ""
    # Whether a message that is a tool's result takes it on its text, and not on itself.
    on_result_text: bool = True

    def spelled(self, **kind: str) -> Json:
        return kind | {"ttl": self.ttl} if self.ttl else kind


def overwrite(part: Json, other: Json) -> None:
    part.clear()
    part.update(other)


def locate(value: Any, path: JsonPath) -> Any:
    for key in path:
        value = value[key]
    return value


def field(holder: Json, key: str, expected: type[T], *, required: bool = False) -> T:
    """A field of the expected type; the type's empty value if it is optional and absent."""
    value = holder.get(key)
    if isinstance(value, expected):
        return value
    if value is None and not required:
        return expected()
    raise malformed(f'"{key}" must be {_JSON_NAMES[expected]}')


def peek(holder: Any, key: str, expected: type[T]) -> T:
    """Like `field`, but whatever has another shape counts as absent."""
    value = holder.get(key) if isinstance(holder, dict) else None
    return value if isinstance(value, expected) else expected()


def either(holder: Any, *keys: str) -> Any:
    """The first of these fields that is set."""
    values = (holder.get(key) for key in keys) if isinstance(holder, dict) else ()
    return next(filter(None, values), None)


def first_positive(holder: Json, *keys: str) -> int | None:
    values = (holder.get(key) for key in keys)
    return next((value for value in values if type(value) is int and value > 0), None)


def only(holder: Json, *keys: str) -> Json:
    return {key: holder[key] for key in keys if key in holder}


def objects(holder: Json, key: str) -> list[Json]:
    items = field(holder, key, list)
    for item in items:
        if not isinstance(item, dict):
            raise malformed(f'"{key}" must hold objects only')
    return items


def read_role(entry: Json, roles: dict[str, Role], default: str | None = None) -> Role:
    role = entry.get("role") or default
    if not isinstance(role, str) or role not in roles:
        raise malformed(f'"role" must be one of {", ".join(roles)}')
    return roles[role]


def malformed(problem: str) -> InvalidArgument:
    return InvalidArgument("MALFORMED_REQUEST", problem)


def opaque(
    part: Json, path: JsonPath, loads: tuple[str, ...] = (), *, opens: str = "", answers: str = ""
) -> Block:
    """`opens` and `answers` are ids of calls that the provider runs itself."""
    # An SDK's `model_dump()` spells out each field that is absent.
    text = to_text({key: value for key, value in part.items() if value is not None})
    return Block(
        Kind.OPAQUE,
        path,
        text,
        call_id=opens,
        loads=loads,
        stays_open=bool(opens),
        parent_id=answers,
    )


def cache_markers(parts: Iterable[Json]) -> Json:
    return {key: part[key] for part in parts for key in CACHE_MARKERS if part.get(key)}


def media_block(path: JsonPath, media: Media, *, image: bool) -> Block:
    return Block(Kind.IMAGE if image else Kind.OPAQUE, path, media=media)


def media_at(url: str, detail: str = "") -> Media:
    """Media given by a URL, which may be a data URL."""
    if not url.startswith("data:"):
        return Media(url=url, detail=detail)
    header, _, data = url.partition(",")
    return Media(header.removeprefix("data:").partition(";")[0], data, detail=detail)


def result_block(
    path: JsonPath,
    parts: Sequence[Block],
    call_id: str,
    name: str = "",
    *,
    is_error: bool = False,
    stays_open: bool = False,
    parent_id: str = "",
) -> Block:
    """A tool result made of the blocks that were read from its content."""
    texts = [part.text for part in parts if part.kind is Kind.TEXT]
    attachments: tuple[Block, ...] = ()
    tools: tuple[str, ...] = ()
    if len(texts) < len(parts):
        attachments = tuple(part for part in parts if part.kind is not Kind.TEXT)
        tools = tuple(tool for part in attachments for tool in part.loads)
    return Block(
        Kind.TOOL_RESULT,
        path,
        "\n".join(texts),
        call_id=call_id,
        name=name,
        is_error=is_error,
        attachments=attachments,
        loads=tools,
        stays_open=stays_open,
        parent_id=parent_id,
    )


def read_tool(definition: Json) -> Tool:
    """Gateways pass one provider's definitions on in another's dialect, so any spelling is read."""
    spec = field(definition, "function", dict) or field(definition, "custom", dict) or definition
    parameters = next((spec[key] for key in _SCHEMA_KEYS if spec.get(key) is not None), None)
    return Tool(field(spec, "name", str), field(spec, "description", str), parameters, definition)


def read_choice(choice: Any) -> Choice:
    """A tool choice: a word, or an object with a `name`, a `mode` or a `type`."""
    if chosen_tool(choice):
        return Choice.NAMED
    mode = choice if isinstance(choice, str) else peek(_unnested(choice), "mode", str)
    return _CHOICES.get((mode or peek(choice, "type", str)).lower(), Choice.AUTO)


def chosen_tool(choice: Any) -> str:
    return peek(_unnested(choice), "name", str)


def _unnested(choice: Any) -> Any:
    """Chat nests what Responses gives at the top."""
    return either(choice, "function", "custom", "allowed_tools") or choice


def with_schema(*formats: Json) -> Json:
    """The first response format that has a schema."""
    return next((found for found in formats if found.get("schema")), {})


def erased_arguments(old: object, text: str) -> object:
    return {"erased": text} if isinstance(old, dict) else to_text({"erased": text})


def reference(part: Json, path: JsonPath) -> Block:
    tokens = first_positive(part, "tokens") or 0
    return Block(
        Kind.OPAQUE, path, to_text(part), is_reference=True, held_tokens=min(tokens, 10**7)
    )
