"""Gemini's three renderings of tools and calls: bare words, Python, and a syntax of its own."""

from collections.abc import Iterable, Iterator
from typing import Any

from ctxd.messages.dialects.parts import peek
from ctxd.messages.frame import Tool
from ctxd.messages.jsonio import to_text
from ctxd.messages.model import Block, Json, Message
from ctxd.tokens.framing import python
from ctxd.tokens.framing.base import Rendered, Renderer, spaced_json
from ctxd.tokens.framing.schemas import arguments, members, pruned, resolved

_RESPONSE_KEYS = ("response", "responseJsonSchema", "response_json_schema")
_JSON_SCHEMA_KEYS = {"parametersJsonSchema", "parameters_json_schema"}
_SHOWN = {
    *("type", "title", "description", "enum", "nullable", "required"),
    *("properties", "items", "anyOf", "any_of", "oneOf", "allOf"),
}
# The tokens of {"result": ""}.
_WRAPPER = 4
_LISTS = ("required", "enum", "propertyOrdering", "property_ordering")


class Gemini(Renderer):
    """Gemini 2.5, which reads and writes Python."""

    def tool(self, tool: Tool) -> Rendered:
        return python.function(tool), self.framing.tool

    def response_schema(self) -> Rendered:
        return "", 0

    def system(self) -> int:
        return self.framing.system if self.frame.system else 0

    def around(self, message: Message, previous: Message | None) -> int:
        return self.framing.message

    def call(self, call: Block, calls: int) -> Rendered:
        named = ", ".join(f"{k} = {spaced_json(v)}" for k, v in arguments(call.text).items())
        return f"print(default_api.{call.name}({named}))", self.framing.call

    def result(self, result: Block, name: str, calls: int) -> tuple[str, Rendered]:
        # A lone string is read without the object around it, which is billed all the same.
        wrapper = 0 if result.text.startswith("{") else _WRAPPER
        return result.text, (name, self.framing.result + wrapper)


class Gemini2(Gemini):
    """Gemini 2.0 and earlier, which bill for each name and string, and for no syntax."""

    def tool(self, tool: Tool) -> Rendered:
        # Only a schema in Gemini's own format is billed.
        billed = None if _JSON_SCHEMA_KEYS & tool.definition.keys() else resolved(tool.parameters)
        schemas = [*_words(billed), *_words(tool.definition.get("response"))]
        return _apart([tool.name, tool.description, *schemas])

    def response_schema(self) -> Rendered:
        billed = self.settings.response_is_openapi
        return _apart(_words(self.settings.response["schema"], "title") if billed else ())

    def call(self, call: Block, calls: int) -> Rendered:
        return _apart([call.name, *_strings(arguments(call.text))])

    def result(self, result: Block, name: str, calls: int) -> tuple[str, Rendered]:
        text, parting = _apart(_strings(arguments(result.text)))
        return text, (name, parting + self.framing.result)


class Gemini3(Gemini):
    """Keys go unquoted, and a string goes unescaped between two special tokens."""

    def tool(self, tool: Tool) -> Rendered:
        return tool.name + _unquoted(_declaration(tool)), self.framing.tool

    def call(self, call: Block, calls: int) -> Rendered:
        return call.name + _unquoted(arguments(call.text)), self.framing.call


def _declaration(tool: Tool) -> Json:
    response = next(filter(None, map(tool.definition.get, _RESPONSE_KEYS)), None)
    schemas = {"parameters": tool.parameters, "response": response}
    shown = {key: pruned(resolved(schema), _SHOWN) for key, schema in schemas.items() if schema}
    return {
        key: value for key, value in ({"description": tool.description} | shown).items() if value
    }


def _words(schema: Any, *more: str) -> Iterator[str]:
    yield from (
        peek(schema, key, str) for key in ("type", "description", "format", "default", *more)
    )
    yield from members(schema)
    yield from (to_text(item) for key in _LISTS for item in peek(schema, key, list))
    options = peek(schema, "anyOf", list) + peek(schema, "any_of", list)
    for child in filter(None, [peek(schema, "items", dict), *options, *members(schema).values()]):
        yield from _words(child, *more)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _strings(item)


def _apart(texts: Iterable[str]) -> Rendered:
    """Texts that are each counted alone. A line break parts them, and its token is taken off."""
    kept = list(filter(None, (text.strip("\n") for text in texts)))
    return "\n".join(kept), min(1 - len(kept), 0)


def _unquoted(value: Any) -> str:
    if isinstance(value, str):
        # A line break stands for the special token: it too is one token that joins no other.
        return f"\n{value}\n"
    if isinstance(value, dict):
        shown = ((key, item) for key, item in value.items() if item != {})
        return f"{{{','.join(f'{key}:{_unquoted(item)}' for key, item in shown)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_unquoted, value))}]"
    return to_text(value)
