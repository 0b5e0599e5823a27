"""Writes tool schemas as the Python that Gemini 2.5 reads: functions, and dataclasses."""

import re
from typing import Any

from ctxd.messages.dialects.parts import peek
from ctxd.messages.frame import Tool
from ctxd.messages.jsonio import to_text
from ctxd.tokens.framing.schemas import members, resolved

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# A class is named after its whole path, which would make a deep schema's text grow as its square.
_MAX_NAME = 64


def function(tool: Tool) -> str:
    schema = resolved(tool.parameters)
    classes: list[str] = []
    fields = "".join(f"    {field},\n" for field in _fields(schema, _camel(tool.name), classes))
    docstring = _docstring(tool.description, "Args", schema)
    return f"{''.join(classes)}def {tool.name}(\n{fields}) -> dict:\n{docstring}\n"


def _fields(schema: Any, owner: str, classes: list[str]) -> list[str]:
    """The classes that they need are added to `classes`."""
    required = set(map(to_text, peek(schema, "required", list)))
    return [
        f"{name}: {_type(member, (owner + _camel(name))[:_MAX_NAME], classes)}"
        + ("" if name in required else " | None = None")
        for name, member in members(schema).items()
    ]


def _type(schema: Any, name: str, classes: list[str]) -> str:
    if values := peek(schema, "enum", list):
        return f"Literal{values!r}"
    for key in ("anyOf", "any_of", "oneOf", "allOf"):
        if options := peek(schema, key, list):
            return " | ".join(_type(option, name, classes) for option in options)
    if members(schema):
        fields = "".join(f"  {field}\n" for field in _fields(schema, name, classes))
        docstring = _docstring(peek(schema, "description", str), "Attributes", schema)
        classes.append(
            f"@dataclasses.dataclass(kw_only=True)\nclass {name}:\n{docstring}{fields}\n\n"
        )
        return name
    listed = peek(schema, "type", list) or [peek(schema, "type", str)]
    kinds = dict.fromkeys(to_text(kind).lower() for kind in listed)
    if "array" in kinds:
        return f"list[{_type(schema.get('items'), name, classes)}]"
    return " | ".join(_SCALARS.get(kind, "dict") for kind in kinds)


def _docstring(description: str, heading: str, schema: Any) -> str:
    lines = "".join(
        f"    {name}: {peek(member, 'description', str)}\n"
        for name, member in members(schema).items()
    )
    return f'  """{description}\n\n  {heading}:\n{lines}  """\n'


def _camel(name: str) -> str:
    return "".join(word.capitalize() for word in re.split(r"[\W_]+", name))
