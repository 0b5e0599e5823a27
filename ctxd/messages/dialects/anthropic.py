"""Anthropic's Messages API."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from ctxd.messages.dialects.dialect import Dialect
from ctxd.messages.dialects.parts import (
    SYSTEM_ROLE,
    chosen_tool,
    erased_arguments,
    field,
    first_positive,
    locate,
    media_block,
    objects,
    only,
    opaque,
    peek,
    read_choice,
    read_role,
    reference,
    result_block,
    with_schema,
)
from ctxd.messages.frame import Held, Settings
from ctxd.messages.jsonio import loads, to_text
from ctxd.messages.model import Block, Json, JsonPath, Kind, Media, Message, Role

_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_OWN_FIELDS = {"system", "anthropic_version", "stop_sequences"}
_MARKABLE = ("image", "document", "tool_result", "search_result")
# What an erased call or result keeps.
_STRUCTURE = (
    "caller",
    "type",
    "id",
    "name",
    "status",
    "tool_use_id",
    "is_error",
    "server_name",
    "toolset_name",
)


class Anthropic(Dialect):
    name = "anthropic"
    history_key = "messages"
    system_keys = ("system",)
    marked_fields = (("tools",), ("system",))
    # Mistral's parts have the type "thinking" too, with a list in them or the field "closed".
    entry_sign = (
        rb'type"\s*:\s*"(?:(?:tool_use|tool_result|redacted_thinking|image|document)"'
        rb'|thinking"(?!\s*,\s*"(?:closed"|thinking"\s*:\s*(?:\[|"(?:[^"\\]++|\\.)*+"\s*,\s*"closed"))))'
    )
    results_share_entry = True
    results_lead = True
    refuses_blank_text = True
    strict_turns = True
    unique_call_ids = True
    waits_for_own_calls = True

    def owns_frame(self, fields: Mapping[str, bytes], opening: bytes) -> bool:
        return bool(_OWN_FIELDS & fields.keys()) or b'"input_schema"' in fields.get("tools", b"")

    def is_usual_for(self, model: bytes, history: Sequence[bytes]) -> bool:
        return b"claude" in model.lower() and not any(map(SYSTEM_ROLE.search, history))

    def settings(self, fields: Json) -> Settings:
        choice = fields.get("tool_choice")
        return Settings(
            first_positive(fields, "max_tokens"),
            choice=read_choice(choice),
            parallel_calls=not peek(choice, "disable_parallel_tool_use", bool),
            response=with_schema(
                peek(fields.get("output_config"), "format", dict),
                peek(fields, "output_format", dict),
            ),
            thinking=peek(fields.get("thinking"), "type", str),
            chosen=chosen_tool(choice),
            has_task_budget=bool(peek(fields.get("output_config"), "task_budget", dict)),
        )

    def continues(self, fields: Json) -> bool:
        return peek(fields.get("thread"), "type", str) == "continue"

    def held(self, fields: Json) -> Held | None:
        last = peek(fields.get("thread"), "previous_message_id", str)
        return Held("thread", last, bool(last)) if self.continues(fields) else None

    def may_hold(self, fields: Json) -> bool:
        return bool(fields.get("thread"))

    def unseen_reply(self, id: str, tokens: int) -> Json:
        return {"role": "assistant", "content": [super().unseen_reply(id, tokens)]}

    def mend_frame(self, fields: Json) -> None:
        super().mend_frame(fields)
        if isinstance(system := fields.get("system"), list) and not self.is_typed:
            fields["system"] = [p for p in system if p["type"] != "text" or p["text"].strip()]
        elif isinstance(system, str) and system.isspace():
            fields["system"] = []

    def offered(self, functions: list[Json]) -> list[Json]:
        return [
            only(f, "name", "description") | {"input_schema": f["parameters"]} for f in functions
        ]

    def read(self, entry: Json) -> Message:
        role, blocks = read_role(entry, _ROLES), self._content(entry, ())
        if not blocks and peek(entry, "output_config", dict):
            blocks = (opaque(entry["output_config"], ("output_config",)),)
        elif (
            len(blocks) == 1 and blocks[0].kind is Kind.OPAQUE and _is_summary(entry["content"][0])
        ):
            # It must open the history, so it belongs to the task and not to a step of the model's.
            role = Role.TOOL
        elif role is Role.SYSTEM and entry.get("clear_at") == "next_user_message":
            blocks = tuple([replace(block, clears=block.kind is Kind.TEXT) for block in blocks])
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
        if toolset := locate(caller, call.path).get("toolset_name"):
            result["toolset_name"] = toolset
        return {"role": "user", "content": [result | {"is_error": True}]}

    def answer_with(self, entry: Json, result: Block, text: str) -> bool:
        self.extend_content(locate(entry, result.path), "content", text)
        return True

    def erased(self, entry: Json, message: Message, text: str) -> Json:
        parts = []
        for block in filter(_is_call_or_result, message.blocks):
            part = locate(entry, block.path)
            kept = only(part, *_STRUCTURE)
            if not block.closes and block.kind is not Kind.TOOL_RESULT:
                parts.append(kept | {"input": erased_arguments(part.get("input", {}), text)})
            elif part["type"] in ("tool_result", "mcp_tool_result"):
                parts.append(kept | {"content": [self.text_part(text)]})
            else:
                error = {"type": f"{part['type']}_error", "error_code": "unavailable"}
                parts.append(kept | {"content": error})
        if text not in to_text(parts):
            parts.append(self.text_part(text))
        return {"role": entry["role"], "content": parts}

    def takes_marker(self, part: Json) -> bool:
        if part.get("type") == "text":
            return bool(peek(part, "text", str).strip())
        is_tool = "name" in part and not part.get("defer_loading")
        return is_tool or part.get("type") in _MARKABLE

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
            case "item_reference":
                return reference(part, path)
            case "tool_removal":
                return replace(opaque(part, path), withdraws=True)
            # One without content is a compaction that failed, which the provider ignores.
            case "compaction" if part.get("content") or part.get("signature"):
                tools = _added_tools(peek(part, "tool_changes", list))
                return replace(opaque(part, path, tools), compacts=True, sealed=True)
            case "server_tool_use" | "mcp_tool_use":
                return opaque(part, path, opens=peek(part, "id", str))
        # Of the results of the provider's own tools, only that of a tool search has these.
        found = peek(part.get("content"), "tool_references", list)
        tools = tuple(peek(tool, "tool_name", str) for tool in found)
        return opaque(part, path, tools, answers=peek(part, "tool_use_id", str))


def _is_call_or_result(block: Block) -> bool:
    """Of the host's tools, or of the provider's own."""
    is_served = block.kind is Kind.OPAQUE and bool(block.call_id or block.parent_id)
    return is_served or block.kind in (Kind.TOOL_CALL, Kind.TOOL_RESULT)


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
