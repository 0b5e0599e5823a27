"""OpenAI's Responses API."""

from collections.abc import Container, Iterator
from typing import Any

from msgspec.structs import replace

from ctxd.messages.dialects.dialect import Dialect
from ctxd.messages.dialects.parts import (
    Marker,
    chosen_tool,
    erased_arguments,
    field,
    first_positive,
    malformed,
    media_at,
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
from ctxd.messages.model import Block, Json, JsonPath, Kind, Message, Role

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
}
_KEEPS_REASONING = {"all_turns": True, "current_turn": False}
_ARGUMENT_KEYS = ("arguments", "input", "action", "actions", "operation")
# Items that the host writes, and that do not pair with a call. Any other is taken for the model's.
_HOST_ITEMS = {
    "additional_tools": Role.SYSTEM,
    "compaction_trigger": Role.SYSTEM,
    # These stay in their step: two updates may not be neighbours, and an answer needs its request.
    "compaction": Role.TOOL,
    "configuration_update": Role.TOOL,
    "mcp_approval_response": Role.TOOL,
    "function_call_output": Role.TOOL,
}
# Items that a request may hold without their server id.
_SELF_CONTAINED = ("message", "function_call", "custom_tool_call", "reasoning")
_FREE_OUTPUTS = {"function_call_output", "custom_tool_call_output"}
# What an erased item keeps.
_TIES = ("call_id", "caller", "async", "async_", "approval_request_id", "server_label")
_STRUCTURE = (*_TIES, "role", "type", "id", "name", "status", "execution", "modalities")
# Items that are no call or result of the host's, but that another item needs.
_TIED_ITEMS = ("program_output", "mcp_approval_request", "mcp_approval_response")


class OpenAIResponses(Dialect):
    name = "openai-responses"
    history_key = "input"
    part_keys = ("content", "output")
    system_keys = ("instructions",)
    held_history_keys = ("previous_response_id", "conversation")
    itemised = True
    loads_hold_definitions = True

    def tool_definitions(self, fields: Json) -> list[Json]:
        return [
            definition
            for tool in super().tool_definitions(fields)
            for definition in (tool.get("type") == "namespace" and objects(tool, "tools")) or [tool]
        ]

    def settings(self, fields: Json) -> Settings:
        return Settings(
            first_positive(fields, "max_completion_tokens", "max_tokens", "max_output_tokens"),
            choice=read_choice(fields.get("tool_choice")),
            parallel_calls=fields.get("parallel_tool_calls") is not False,
            response=with_schema(peek(fields.get("text"), "format", dict)),
            keeps_reasoning=_KEEPS_REASONING.get(peek(fields.get("reasoning"), "context", str)),
            chosen=chosen_tool(fields.get("tool_choice")),
        )

    def held(self, fields: Json) -> Held | None:
        is_managed = fields.get("truncation") == "auto" or bool(fields.get("context_management"))
        if last := peek(fields, "previous_response_id", str):
            return Held("previous_response_id", last, True, can_drop=True, is_managed=is_managed)
        named = peek(fields, "conversation", str) or peek(fields.get("conversation"), "id", str)
        return Held("conversation", named, False, is_managed=is_managed) if named else None

    def may_hold(self, fields: Json) -> bool:
        return fields.get("store") is not False

    def offered(self, functions: list[Json]) -> list[Json]:
        # Strict mode, the default here, would make every parameter required.
        return [{"type": "function", **function, "strict": False} for function in functions]

    def lone_entry(self, history: Any) -> Json | None:
        return self.user_entry(history) if isinstance(history, str) else None

    def read(self, entry: Json) -> Message:
        kind = _type(entry)
        if kind == "message":
            return Message(read_role(entry, _ROLES), tuple(_content(entry, "content")))
        block = _item(entry, kind)
        is_result = block.kind is Kind.TOOL_RESULT
        return Message(Role.TOOL if is_result else _HOST_ITEMS.get(kind, Role.ASSISTANT), (block,))

    def replace(self, entry: Json, block: Block, text: str) -> None:
        if block.kind is Kind.TOOL_RESULT:
            # Other outputs have a fixed structure with no place for a stub.
            if entry["type"] in _FREE_OUTPUTS or isinstance(entry.get("output"), str):
                entry["output"] = self.marked_text(
                    text, self.parts({"content": entry.get("output")})
                )
            elif entry["type"] == "shell_call_output":
                entry["output"] = [p | {"stdout": text, "stderr": ""} for p in entry["output"][-1:]]
        elif block.kind is Kind.TOOL_CALL:
            key = _arguments_key(entry)
            if isinstance(entry.get(key), str):
                entry[key] = text
            elif isinstance(entry.get(key), dict):
                entry[key] = _in_shape_of(entry[key], loads(text))
        else:
            self.replace_part(entry, block, text)

    def result_entry(self, caller: Json, call: Block, text: str) -> Json | None:
        kind = f"{caller['type']}_output"
        if kind not in _FREE_OUTPUTS:
            return None
        return {"type": kind, "call_id": call.call_id, "output": text}

    def erased(self, entry: Json, message: Message, text: str) -> Json:
        if not (message.calls or message.results or entry.get("type") in _TIED_ITEMS):
            role = Role.USER if message.role is Role.TOOL else message.role
            return {"role": entry.get("role", role), "content": text}
        kept = only(entry, "type", "name", *_TIES)
        match entry.get("type"):
            case "function_call":
                return kept | {"arguments": erased_arguments("", text)}
            case "custom_tool_call":
                return kept | {"input": text}
            case "function_call_output" | "custom_tool_call_output":
                return kept | {"output": text}
        # A built-in tool's items have shapes of their own, which must stay.
        return {key: it if key in _STRUCTURE else _blanked(it, text) for key, it in entry.items()}

    def answer_with(self, entry: Json, result: Block, text: str) -> bool:
        has_place = entry["type"] in _FREE_OUTPUTS and not isinstance(entry.get("output"), dict)
        if has_place:
            self.extend_content(entry, "output", text)
        return has_place

    def shown_to_user(self, entry: Json, result: Block, text: str) -> Json:
        message = super().shown_to_user(entry, result, text)
        for part in self.parts(message):
            if part["type"] == "computer_screenshot":
                part |= {"type": "input_image", "detail": part.get("detail") or "auto"}
        return message

    def text_part(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def mark(self, entry: Json, marker: Marker, passed: Container[int] = ()) -> bool:
        if entry.get("type") not in _FREE_OUTPUTS:
            return _type(entry) == "message" and super().mark(entry, marker, passed)
        output = {"content": entry.get("output")}
        if is_marked := super().mark(output, marker):
            entry["output"] = output["content"]
        return is_marked

    def takes_marker(self, part: Json) -> bool:
        return peek(part, "type", str) in ("input_text", "input_image", "input_file")

    def normalise(self, entry: Json) -> None:
        super().normalise(entry)
        output = peek(entry, "output", list)
        if len(output) == 1 and output[0] == self.text_part(text := peek(output[0], "text", str)):
            entry["output"] = text

    def model_text(self, text: str) -> Json:
        return {"role": "assistant", "content": text}

    def skips_to_summary(self, follows_model: bool) -> bool:
        # The compaction endpoint returns the user's messages before its item, and they are read.
        return follows_model

    def can_disown(self, entry: Json) -> bool:
        return _type(entry) in _SELF_CONTAINED

    def disown(self, entry: Json) -> None:
        # An item that keeps its server id is refused without the reasoning that led to it.
        if self.can_disown(entry):
            entry.pop("id", None)


def _type(entry: Json) -> str:
    return field(entry, "type", str) or ("message" if "role" in entry else "")


def _item(entry: Json, kind: str) -> Block:
    call_id = field(entry, "call_id", str)
    match kind:
        case "reasoning":
            parts = objects(entry, "summary") + objects(entry, "content")
            thought = "\n".join(field(part, "text", str) for part in parts)
            signature = field(entry, "encrypted_content", str)
            return Block(Kind.REASONING, (), thought, signature=signature)
        case "" if call_id or "id" not in entry:
            raise malformed('an item needs a "type" or a "role"')
        case "" | "item_reference":
            return reference(entry, ())
        case "program":
            return opaque(entry, (), opens=call_id)
        case "program_output":
            return opaque(entry, (), answers=call_id)
        case "compaction":
            return replace(opaque(entry, ()), compacts=True, sealed=True)
        case "configuration_update":
            return opaque(entry, (), _changed_settings(entry))
        case "local_shell_call_output":
            call_id = call_id or field(entry, "id", str)
    if not call_id:
        return opaque(entry, (), _tool_names(objects(entry, "tools")))
    parent_id = peek(entry.get("caller"), "caller_id", str)
    if kind.endswith("_output"):
        return result_block((), _output(entry), call_id, parent_id=parent_id)
    return Block(
        Kind.TOOL_CALL,
        (),
        to_text(entry.get(_arguments_key(entry), "")),
        call_id=call_id,
        name=field(entry, "name", str) or kind,
        # The SDK's `model_dump()` adds the underscore.
        stays_open=bool(entry.get("async") or entry.get("async_")),
        has_item_id=bool(entry.get("id")),
        parent_id=parent_id,
    )


def _arguments_key(entry: Json) -> str:
    for key in _ARGUMENT_KEYS:
        if entry.get(key) is not None:
            return key
    return "arguments"


def _in_shape_of(action: Json, shortened: Json) -> Json:
    """A built-in tool's action has a fixed schema: it may not lose a field or gain one."""
    note = to_text([*shortened.values(), ""][0] if shortened.keys().isdisjoint(action) else "")
    emptied = {"diff": note, "text": note, "commands": [note], "command": [note]} if note else {}
    return {key: shortened.get(key, emptied.get(key, value)) for key, value in action.items()}


def _content(holder: Json, key: str) -> Iterator[Block]:
    if isinstance(holder.get(key), str):
        yield Block(Kind.TEXT, (key,), holder[key])
    else:
        for index, part in enumerate(objects(holder, key)):
            yield _part(part, (key, index))


def _output(entry: Json) -> list[Block]:
    if "tools" in entry:
        tools = objects(entry, "tools")
        return [Block(Kind.OPAQUE, ("tools",), to_text(tools), loads=_tool_names(tools))]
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
        case "input_audio":
            return media_block(path, media_at(peek(part, "audio_url", str)), image=False)
        case "input_file":
            url = field(part, "file_data", str) or field(part, "file_url", str)
            return media_block(path, media_at(url), image=False)
    return opaque(part, path)


def _tool_names(tools: list[Any]) -> tuple[str, ...]:
    """The names of tools, including those inside a namespace."""
    return tuple(
        name
        for tool in tools
        for name in (peek(tool, "name", str), *_tool_names(peek(tool, "tools", list)))
    )


def _changed_settings(update: Json) -> tuple[str, ...]:
    tools = [
        peek(change, "definition", dict) or peek(change, "reference", dict) or change
        for key in ("replace", "add", "remove")
        for change in peek(update.get("tools"), key, list)
    ]
    return (*(key for key in ("reasoning", "text") if update.get(key)), *_tool_names(tools))


def _blanked(value: Any, text: str) -> Any:
    if isinstance(value, dict):
        value = value | {"env": {}} if "env" in value else value
        return {key: item if key == "type" else _blanked(item, text) for key, item in value.items()}
    if isinstance(value, list):
        return [_blanked(item, text) for item in value]
    return text if isinstance(value, str) else value
