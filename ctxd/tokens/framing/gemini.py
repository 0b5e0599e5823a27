"""Gemini's three renderings of tools and calls: bare words, JSON, and a syntax of its own."""

from collections.abc import Iterator
from typing import Any

from ctxd.messages.dialects.base import peek
from ctxd.messages.frame import Tool
from ctxd.messages.jsonio import to_text
from ctxd.messages.model import Block, Json, Message
from ctxd.tokens.framing.base import Rendered, Renderer
from ctxd.tokens.framing.schemas import arguments, members, pruned, resolved

_RESPONSE_KEYS = ("response", "responseJsonSchema", "response_json_schema")
_SHOWN = {
    *("type", "description", "enum", "nullable", "required"),
    *("properties", "items", "anyOf", "any_of", "oneOf", "allOf"),
}


class Gemini(Renderer):
    """Gemini 2.5, which reads JSON."""

    def tool(self, tool: Tool) -> Rendered:
        return to_text(_declaration(tool) | {"name": tool.name}), self.framing.tool

    def response_schema(self) -> Rendered:
        return "", 0

    def system(self) -> int:
        return self.framing.system if self.frame.system else 0

    def around(self, message: Message, previous: Message | None) -> int:
        return self.framing.message

    def result(self, result: Block, name: str, calls: int) -> tuple[str, Rendered]:
        return result.text, (name, self.framing.result)


class Gemini2(Gemini):
    """Gemini 2.0 and earlier, which bill for the words in a schema and not for its syntax."""

    def tool(self, tool: Tool) -> Rendered:
        return " ".join([tool.name, *_words(_declaration(tool))]), self.framing.tool

    def response_schema(self) -> Rendered:
        billed = self.settings.response_is_openapi
        return " ".join(_words(self.settings.response["schema"]) if billed else ()), 0

    def call(self, call: Block, calls: int) -> Rendered:
        pairs = (f"{name} {to_text(value)}" for name, value in arguments(call.text).items())
        return " ".join([call.name, *pairs]), 0


class Gemini3(Gemini):
    """Keys go unquoted, and a string goes unescaped between two special tokens."""

    def tool(self, tool: Tool) -> Rendered:
        text, quotes = _unquoted(_declaration(tool))
        return tool.name + text, quotes + self.framing.tool

    def call(self, call: Block, calls: int) -> Rendered:
        text, quotes = _unquoted(arguments(call.text))
        return call.name + text, quotes + self.framing.call


def _declaration(tool: Tool) -> Json:
    response = next(filter(None, map(tool.definition.get, _RESPONSE_KEYS)), None)
    schemas = {"parameters": tool.parameters, "response": response}
    shown = {key: pruned(resolved(schema), _SHOWN) for key, schema in schemas.items() if schema}
    return {"description": tool.description} | shown


def _words(schema: Any) -> Iterator[str]:
    yield from filter(None, (peek(schema, key, str) for key in ("title", "description")))
    yield from map(to_text, [*members(schema), *peek(schema, "required", list)])
    yield from map(to_text, peek(schema, "enum", list))
    inner = [peek(schema, key, dict) for key in ("parameters", "response", "items")]
    options = peek(schema, "anyOf", list) + peek(schema, "any_of", list)
    for child in filter(None, [*inner, *options, *members(schema).values()]):
        yield from _words(child)


def _unquoted(value: Any) -> Rendered:
    if isinstance(value, str):
        return f" {value}", 2
    if isinstance(value, dict):
        inner = [_unquoted(item) for item in value.values()]
        fields = (f"{key}:{text}" for key, (text, _) in zip(value, inner, strict=True))
        return f"{{{','.join(fields)}}}", sum(quotes for _, quotes in inner)
    if isinstance(value, list):
        inner = [_unquoted(item) for item in value]
        return f"[{','.join(text for text, _ in inner)}]", sum(quotes for _, quotes in inner)
    return to_text(value), 0
