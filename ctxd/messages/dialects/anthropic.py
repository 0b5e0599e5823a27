"""Anthropic's Messages API."""

from ctxd.messages.dialects.base import (
    Dialect,
    field,
    locate,
    media_block,
    objects,
    opaque,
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

    def read(self, entry: Json) -> Message:
        return Message(read_role(entry, _ROLES), self._content(entry, ()))

    def replace(self, entry: Json, block: Block, text: str) -> None:
        if block.kind is Kind.TOOL_RESULT:
            result = locate(entry, block.path)
            inner = result.get("content")
            markers = [p["cache_control"] for p in inner or () if _is_marked(p)]
            marked = [self.text_part(text) | {"cache_control": marker} for marker in markers[-1:]]
            result["content"] = marked or text
        elif block.kind is Kind.TOOL_CALL:
            call = locate(entry, block.path)
            call["input"] = text if isinstance(call.get("input"), str) else loads(text)
        else:
            self.replace_part(entry, block, text)

    def result_entry(self, caller: Json, call: Block, text: str) -> Json:
        result = {"type": "tool_result", "tool_use_id": call.call_id, "content": text}
        return {"role": "user", "content": [result | {"is_error": True}]}

    def rename_call(self, entry: Json, block: Block, call_id: str) -> None:
        locate(entry, block.path)["id" if block.kind is Kind.TOOL_CALL else "tool_use_id"] = call_id

    def _content(self, holder: Json, path: JsonPath) -> tuple[Block, ...]:
        path = (*path, "content")
        if isinstance(holder.get("content"), str):
            return (Block(Kind.TEXT, path, holder["content"]),)
        parts = objects(holder, "content")
        return tuple(self._block(part, (*path, index)) for index, part in enumerate(parts))

    def _block(self, part: Json, path: JsonPath) -> Block:
        match field(part, "type", str, required=True):
            case "text":
                return Block(Kind.TEXT, path, field(part, "text", str, required=True))
            case "tool_use":
                return Block(
                    Kind.TOOL_CALL,
                    path,
                    to_text(part.get("input", {})),
                    call_id=field(part, "id", str, required=True),
                    name=field(part, "name", str),
                    signature=field(part, "signature", str),
                )
            case "tool_result":
                call_id = field(part, "tool_use_id", str, required=True)
                content = self._content(part, path)
                return result_block(path, content, call_id, is_error=bool(part.get("is_error")))
            case "thinking":
                thought, signature = field(part, "thinking", str), field(part, "signature", str)
                return Block(Kind.REASONING, path, thought, signature=signature)
            case "redacted_thinking":
                return Block(Kind.REASONING, path, signature=field(part, "data", str))
            case "image" | "document" as kind:
                return _media(part, path, image=kind == "image")
            case "tool_reference":
                return opaque(part, path, (field(part, "tool_name", str),))
            case "tool_search_tool_result" if isinstance(part.get("content"), dict):
                found = objects(part["content"], "tool_references")
                return opaque(part, path, tuple(field(tool, "tool_name", str) for tool in found))
        return opaque(part, path)


def _media(part: Json, path: JsonPath, *, image: bool) -> Block:
    source = field(part, "source", dict)
    if source.get("type") in ("text", "content"):
        return opaque(part, path)
    media = Media(*(field(source, key, str) for key in ("media_type", "data", "url", "detail")))
    return media_block(path, media, image=image)


def _is_marked(part: object) -> bool:
    return isinstance(part, dict) and "cache_control" in part
