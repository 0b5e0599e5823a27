"""OpenAI's Responses API."""

from collections.abc import Iterator

from ctxd.messages.dialects.base import (
    Dialect,
    field,
    malformed,
    media_at,
    media_block,
    objects,
    opaque,
    read_role,
    result_block,
)
from ctxd.messages.jsonio import loads, to_text
from ctxd.messages.model import Block, Json, JsonPath, Kind, Message, Role

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
}
_ARGUMENT_KEYS = ("arguments", "input", "action", "operation")
# Items that the host writes; any other unknown item is taken for the model's.
_HOST_ITEMS = {"mcp_approval_response", "compaction"}
# Items that a request may hold without their server id.
_SELF_CONTAINED = ("message", "function_call", "custom_tool_call")
_FREE_OUTPUTS = {"function_call_output", "custom_tool_call_output"}


class OpenAIResponses(Dialect):
    name = "openai-responses"
    history_key = "input"
    itemised = True

    def read(self, entry: Json) -> Message:
        kind = field(entry, "type", str) or ("message" if "role" in entry else "")
        call_id = field(entry, "call_id", str)
        if kind == "local_shell_call_output":
            call_id = call_id or field(entry, "id", str)
        if not kind and (call_id or "id" not in entry):
            raise malformed('an item needs a "type" or a "role"')
        if kind == "message":
            return Message(read_role(entry, _ROLES), tuple(_content(entry, "content")))
        if kind == "reasoning":
            parts = objects(entry, "summary") + objects(entry, "content")
            thought = "\n".join(field(part, "text", str) for part in parts)
            signature = field(entry, "encrypted_content", str)
            return Message(
                Role.ASSISTANT, (Block(Kind.REASONING, (), thought, signature=signature),)
            )
        if call_id and kind.endswith("_output"):
            return Message(Role.TOOL, (result_block((), _output(entry), call_id),))
        if call_id:
            arguments, name = (
                to_text(entry.get(_arguments_key(entry), "")),
                field(entry, "name", str),
            )
            call = Block(Kind.TOOL_CALL, (), arguments, call_id=call_id, name=name or kind)
            return Message(Role.ASSISTANT, (call,))
        if kind in ("", "item_reference"):
            return Message(
                Role.ASSISTANT, (Block(Kind.OPAQUE, (), to_text(entry), is_reference=True),)
            )
        role = Role.USER if kind in _HOST_ITEMS else Role.ASSISTANT
        return Message(role, (opaque(entry, (), _tool_names(entry)),))

    def replace(self, entry: Json, block: Block, text: str) -> None:
        if block.kind is Kind.TOOL_RESULT:
            # Other outputs have a fixed structure with no place for a stub.
            if entry["type"] in _FREE_OUTPUTS or isinstance(entry.get("output"), str):
                entry["output"] = text
            elif entry["type"] == "shell_call_output":
                entry["output"] = [p | {"stdout": text, "stderr": ""} for p in entry["output"][-1:]]
        elif block.kind is Kind.TOOL_CALL:
            key = _arguments_key(entry)
            entry[key] = loads(text) if isinstance(entry.get(key), dict) else text
        else:
            self.replace_part(entry, block, text)

    def result_entry(self, caller: Json, call: Block, text: str) -> Json | None:
        kind = f"{caller['type']}_output"
        if kind not in _FREE_OUTPUTS:
            return None
        return {"type": kind, "call_id": call.call_id, "output": text}

    def text_part(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def can_disown(self, entry: Json) -> bool:
        return entry.get("type", "message" if "role" in entry else "") in (
            *_SELF_CONTAINED,
            "reasoning",
        )

    def disown(self, entry: Json) -> None:
        # An item that keeps its server id is refused without the reasoning that led to it.
        if self.can_disown(entry):
            entry.pop("id", None)


def _arguments_key(entry: Json) -> str:
    return next((key for key in _ARGUMENT_KEYS if key in entry), "arguments")


def _content(holder: Json, key: str) -> Iterator[Block]:
    if isinstance(holder.get(key), str):
        yield Block(Kind.TEXT, (key,), holder[key])
    else:
        for index, part in enumerate(objects(holder, key)):
            yield _part(part, (key, index))


def _output(entry: Json) -> list[Block]:
    if "tools" in entry:
        return [Block(Kind.OPAQUE, ("tools",), to_text(entry["tools"]), loads=_tool_names(entry))]
    if isinstance(entry.get("output"), dict):
        return [_part(entry["output"], ("output",))]
    return list(_content(entry, "output"))


def _part(part: Json, path: JsonPath) -> Block:
    match part.get("type"):
        case "input_text" | "output_text" | "text":
            return Block(Kind.TEXT, path, field(part, "text", str, required=True))
        case "input_image" | "computer_screenshot":
            media = media_at(field(part, "image_url", str), field(part, "detail", str))
            return media_block(path, media, image=True)
        case None if "stdout" in part:
            streams = (field(part, name, str) for name in ("stdout", "stderr"))
            return Block(Kind.TEXT, path, "\n".join(filter(None, streams)))
        case "input_file":
            url = field(part, "file_data", str) or field(part, "file_url", str)
            return media_block(path, media_at(url), image=False)
    return opaque(part, path)


def _tool_names(holder: Json) -> tuple[str, ...]:
    """The tools that a search or a listing loaded, including those inside a namespace."""
    tools = objects(holder, "tools")
    return tuple(name for tool in tools for name in (field(tool, "name", str), *_tool_names(tool)))
