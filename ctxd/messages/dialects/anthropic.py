"""Anthropic's Messages API."""

from ctxd.messages.dialects.base import (
    Dialect,
    field,
    locate,
    media_block,
    objects,
    opaque,
    peek,
    read_role,
    result_block,
)
from ctxd.messages.jsonio import loads, to_text
from ctxd.messages.model import Block, Json, JsonPath, Kind, Media, Message, Role

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}


class Anthropic(Dialect):
    name = "anthropic"
    history_key = "messages"
    results_share_entry = True
    strict_turns = True
    unique_call_ids = True
    signs_reasoning = True
    waits_for_own_calls = True

    def read(self, entry: Json) -> Message:
        role, blocks = read_role(entry, _ROLES), self._content(entry, ())
        if not blocks and peek(entry, "output_config", dict):
            blocks = (opaque(entry["output_config"], ("output_config",)),)
        elif (
            len(blocks) == 1 and blocks[0].kind is Kind.OPAQUE and _is_summary(entry["content"][0])
        ):
            # It must open the history, so it belongs to the task and not to a step of the model's.
            role = Role.TOOL
        return Message(role, blocks)

    def replace(self, entry: Json, block: Block, text: str) -> None:
        if block.kind is Kind.TOOL_RESULT:
            result = locate(entry, block.path)
            result["content"] = self.marked_text(text, self.parts(result))
        elif block.kind is Kind.TOOL_CALL:
            call = locate(entry, block.path)
            call["input"] = text if isinstance(call.get("input"), str) else loads(text)
        else:
            self.replace_part(entry, block, text)

    def result_entry(self, caller: Json, call: Block, text: str) -> Json:
        result = {"type": "tool_result", "tool_use_id": call.call_id, "content": text}
        return {"role": "user", "content": [result | {"is_error": True}]}

    def rename_call(self, part: Json, call_id: str) -> None:
        part["id" if part["type"] == "tool_use" else "tool_use_id"] = call_id

    def _content(self, holder: Json, path: JsonPath) -> tuple[Block, ...]:
        path = (*path, "content")
        if isinstance(holder.get("content"), str):
            return (Block(Kind.TEXT, path, holder["content"]),)
        parts = objects(holder, "content")
        return tuple([self._block(part, (*path, index)) for index, part in enumerate(parts)])

    def _block(self, part: Json, path: JsonPath) -> Block:
        match field(part, "type", str, required=True):
            case "text":
                text = field(part, "text", str, required=True)
                return Block(Kind.TEXT, path, text, cites=bool(part.get("citations")))
            case "tool_use":
                return Block(
                    Kind.TOOL_CALL,
                    path,
                    to_text(part.get("input", {})),
                    call_id=field(part, "id", str, required=True),
                    name=field(part, "name", str),
                    signature=field(part, "signature", str),
                    parent_id=peek(part.get("caller"), "tool_id", str),
                )
            case "tool_result":
                return result_block(
                    path,
                    self._content(part, path),
                    field(part, "tool_use_id", str, required=True),
                    is_error=bool(part.get("is_error")) or part.get("status") == "failed",
                    stays_open=part.get("status") == "running",
                )
            case "thinking":
                thought, signature = field(part, "thinking", str), field(part, "signature", str)
                return Block(Kind.REASONING, path, thought, signature=signature)
            case "redacted_thinking":
                return Block(Kind.REASONING, path, signature=field(part, "data", str))
            case "image" | "document" as kind:
                return _media(part, path, image=kind == "image")
            case "tool_reference":
                return opaque(part, path, (field(part, "tool_name", str),))
            case "tool_addition":
                return opaque(part, path, _added_tools([part]))
            case "compaction" if _is_summary(part):
                return opaque(part, path, _added_tools(peek(part, "tool_changes", list)))
            case "server_tool_use" | "mcp_tool_use":
                return opaque(part, path, opens=peek(part, "id", str))
        # Of the results of the provider's own tools, only that of a tool search has these.
        found = peek(part.get("content"), "tool_references", list)
        tools = tuple(peek(tool, "tool_name", str) for tool in found)
        return opaque(part, path, tools, answers=peek(part, "tool_use_id", str))


def _media(part: Json, path: JsonPath, *, image: bool) -> Block:
    source = field(part, "source", dict)
    if source.get("type") in ("text", "content"):
        return opaque(part, path)
    media = Media(*(field(source, key, str) for key in ("media_type", "data", "url", "detail")))
    return media_block(path, media, image=image)


def _added_tools(changes: list[Json]) -> tuple[str, ...]:
    added = (peek(c, "tool", dict) for c in changes if peek(c, "type", str) == "tool_addition")
    return tuple(peek(tool.get("definition") or tool, "name", str) for tool in added)


def _is_summary(part: Json) -> bool:
    return part["type"] == "compaction" and bool(part.get("signature"))
