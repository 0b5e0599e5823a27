"""Writes tool schemas as the TypeScript that OpenAI's models read."""

from collections.abc import Iterable
from typing import Any

from ctxd.messages.dialects.parts import peek
from ctxd.messages.frame import Tool
from ctxd.messages.jsonio import dumps, to_text
from ctxd.tokens.framing.base import spaced_json
from ctxd.tokens.framing.schemas import members, resolved

_SCALARS = {"integer": "number"} | {name: name for name in ("string", "number", "boolean", "null")}
_BOUNDS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern", "minItems", "maxItems"),
)


def namespace(tools: Iterable[Tool]) -> str:
    body = "".join(map(function, tools))
    return f"# Tools\n\n## functions\n\nnamespace functions {{\n\n{body}}} // namespace functions"


def function(tool: Tool) -> str:
    schema = resolved(tool.parameters)
    argument = f"_: {_notes(schema)}{_object(schema)}" if members(schema) else ""
    spec = peek(tool.definition, "custom", dict) or tool.definition
    grammar = comment(to_text(spec["format"])) if "format" in spec else ""
    return f"{comment(tool.description)}{grammar}type {tool.name} = ({argument}) => any;\n\n"


def _object(schema: Any) -> str:
    required = set(map(to_text, peek(schema, "required", list)))
    fields = [
        (
            _notes(member),
            f"{name}{'' if name in required else '?'}: {_type(member)}",
            _default(member),
        )
        for name, member in members(schema).items()
    ]
    # An object with no comment in it takes one line.
    if not any(notes or default or "\n" in field for notes, field, default in fields):
        return f"{{ {', '.join(field for _, field, _ in fields)} }}"
    lines = "".join(f"{notes}{field},{default}\n" for notes, field, default in fields)
    return f"{{\n{lines}}}"


def _default(schema: Any) -> str:
    if not isinstance(schema, dict) or "default" not in schema:
        return ""
    value = schema["default"]
    return f" // default: {to_text(value) if 'enum' in schema else spaced_json(value)}"


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    if values := peek(schema, "enum", list) or ([schema["const"]] if "const" in schema else []):
        return " | ".join(dumps(value).decode() for value in values)
    for key in ("anyOf", "oneOf", "allOf"):
        if options := peek(schema, key, list):
            return " | ".join(_notes(option) + _type(option) for option in options)
    listed = peek(schema, "type", list) or [schema.get("type") or "object"]
    kinds = dict.fromkeys(to_text(kind).lower() for kind in listed)
    if peek(schema, "nullable", bool):
        kinds["null"] = None
    return " | ".join(_named(kind, schema) for kind in kinds)


def _named(kind: str, schema: Any) -> str:
    if kind == "object" and members(schema):
        return _object(schema)
    if kind == "array":
        items = schema.get("items")
        item = _notes(items) + _type(items)
        if "\n" in item:
            return f"Array<\n{item}\n>"
        return f"Array<{item}>" if " " in item else f"{item}[]"
    return kind if kind == schema.get("type") == "object" else _SCALARS.get(kind, "any")


def _notes(schema: Any) -> str:
    notes = (comment(peek(schema, key, str)) for key in ("title", "description"))
    bounds = (
        {key: schema[key] for key in _BOUNDS if key in schema} if isinstance(schema, dict) else {}
    )
    listed = peek(schema, "examples", list)
    examples = [f'- "{example}"' for example in listed if isinstance(example, str)]
    rest = (["Examples:", *examples] if listed else []) + ([spaced_json(bounds)] if bounds else [])
    return "//\n".join(filter(None, notes)) + comment("\n".join(rest))


def comment(text: str) -> str:
    return "".join(f"// {line}\n" for line in map(str.strip, text.splitlines()) if line)
