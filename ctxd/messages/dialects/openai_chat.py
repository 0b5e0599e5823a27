"""OpenAI's Chat Completions API, and Ollama's variant of it."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping

from ctxd.messages.dialects.dialect import Dialect
from ctxd.messages.dialects.gemini import NO_SIGNATURE
from ctxd.messages.dialects.parts import (
    CACHE_MARKER,
    PARAGRAPH,
    Marker,
    chosen_tool,
    either,
    erased_arguments,
    field,
    first_positive,
    locate,
    media_at,
    media_block,
    objects,
    only,
    opaque,
    peek,
    read_choice,
    read_role,
    result_block,
    with_schema,
)
from ctxd.messages.frame import Settings
from ctxd.messages.jsonio import loads, to_text
from ctxd.messages.model import Block, Entry, Json, JsonPath, Kind, Media, Message, Role

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.SYSTEM,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
    "function": Role.TOOL,
}
# Where compatible servers and gateways put reasoning: as text, and as signed structures.
_REASONING_TEXT = ("reasoning_content", "reasoning", "thinking")
_REASONING_SIGNED = ("reasoning_details", "thinking_blocks")
_OWN_FIELDS = {"max_completion_tokens", "response_format", "options", "functions", "stream_options"}
_OLLAMA_FIELDS = {"options", "keep_alive", "think", "format"}
_OPENS_WITH_SYSTEM = re.compile(rb'\[?\s*\{\s*"role"\s*:\s*"system"')


class OpenAIChat(Dialect):
    name = "openai-chat"
    history_key = "messages"
    part_keys = ("content", "tool_calls")
    # Some compatible servers take the prompt as a field.
    system_keys = ("system", "instructions")
    entry_sign = (
        rb"(?:tool_calls|tool_call_id|image_url|images|function_call|closed"
        rb'|reasoning_content|reasoning_details|thinking_blocks)"\s*:|thinking"\s*:\s*\['
    )
    marked_fields = (("tools",), ("system",))
    framing_is_documented = True

    def owns_frame(self, fields: Mapping[str, bytes], opening: bytes) -> bool:
        has_functions = b'"function"' in fields.get("tools", b"")
        return bool(
            _OWN_FIELDS & fields.keys() or has_functions or _OPENS_WITH_SYSTEM.match(opening)
        )

    def tool_definitions(self, fields: Json) -> list[Json]:
        return super().tool_definitions(fields) + objects(fields, "functions")

    def settings(self, fields: Json) -> Settings:
        ollama = peek(fields, "options", dict)
        return Settings(
            first_positive(
                fields | ollama,
                "max_completion_tokens",
                "max_tokens",
                "max_output_tokens",
                "num_predict",
            ),
            first_positive(ollama, "num_ctx"),
            read_choice(either(fields, "tool_choice", "function_call")),
            fields.get("parallel_tool_calls") is not False,
            with_schema(
                peek(fields.get("response_format"), "json_schema", dict),
                {"schema": peek(fields, "format", dict)},
            ),
            thinking=peek(fields.get("thinking"), "type", str),
            chosen=chosen_tool(either(fields, "tool_choice", "function_call")),
            is_for_ollama=not _OLLAMA_FIELDS.isdisjoint(fields),
        )

    def offered(self, functions: list[Json]) -> list[Json]:
        return [{"type": "function", "function": function} for function in functions]

    def read(self, entry: Json) -> Message:
        role, name = read_role(entry, _ROLES), field(entry, "name", str)
        content = tuple(_content(entry))
        if role is Role.TOOL:
            call_id, tool = field(entry, "tool_call_id", str), field(entry, "tool_name", str)
            return Message(role, (result_block((), content, call_id, tool or name),), name)
        if role is Role.ASSISTANT:
            content = (*_reasoning(entry), *content, *_calls(entry))
        return Message(role, content, name)

    def replace(self, entry: Json, block: Block, text: str) -> None:
        if block.kind is Kind.TOOL_RESULT:
            entry["content"] = self.marked_text(text, self.parts(entry))
            entry.pop("images", None)
        elif block.kind is Kind.TOOL_CALL:
            holder, key = _arguments_at(locate(entry, block.path))
            holder[key] = loads(text) if isinstance(holder.get(key), dict) else text
        elif block.path[0] == "images":
            # Ollama has no part to put text in. The image's place is kept until `remove` is done.
            entry["images"][block.path[1]] = None
            entry["content"] = f"{to_text(entry.get('content') or '')}\n{text}"
        else:
            self.replace_part(entry, block, text)

    def remove(self, entry: Json, blocks: Iterable[Block]) -> None:
        super().remove(entry, blocks)
        if entry.get("images"):
            entry["images"] = [image for image in entry["images"] if image is not None]
        if entry.get("tool_calls") == []:
            del entry["tool_calls"]
        if entry.get("tool_calls") and not entry.get("content"):
            entry["content"] = None if entry.get("content") != "" else ""

    def result_entry(self, caller: Json, call: Block, text: str) -> Json:
        if call.path == ("function_call",):
            return {"role": "function", "name": call.name, "content": text}
        if not call.call_id:
            return {"role": "tool", "tool_name": call.name, "content": text}
        return {"role": "tool", "tool_call_id": call.call_id, "content": text}

    def mark(self, entry: Json, marker: Marker, passed: Container[int] = ()) -> bool:
        if entry.get("role") == "tool" and not marker.on_result_text:
            entry[CACHE_MARKER] = marker.spelled(type="ephemeral")
            return True
        # The result of a legacy function call can only be a string.
        return entry.get("role") != "function" and super().mark(entry, marker, passed)

    def takes_marker(self, part: Json) -> bool:
        return part.get("type") == "text" and bool(peek(part, "text", str).strip())

    def joined(self, first: Json, second: Json) -> Json:
        entry = second | {key: value for key, value in first.items() if value}
        if images := field(first, "images", list) + field(second, "images", list):
            # Ollama takes only a string.
            entry["images"] = images
            if text := field(second, "content", str):
                entry["content"] = f"{first.get('content') or ''}{PARAGRAPH}{text}".lstrip()
        elif second.get("content"):
            entry["content"] = self.parts(first) + self.parts(second)
        return entry

    def answer_with(self, entry: Json, result: Block, text: str) -> bool:
        self.extend_content(entry, "content", text)
        return True

    def shown_to_user(self, entry: Json, result: Block, text: str) -> Json:
        if entry.get("images"):
            return self.user_entry(text) | only(entry, "images")
        return super().shown_to_user(entry, result, text)

    def erased(self, entry: Json, message: Message, text: str) -> Json:
        def function(old: Json) -> Json:
            return only(old, "name") | {"arguments": erased_arguments(old.get("arguments"), text)}

        def call(old: Json) -> Json:
            if old.get("custom"):
                return {"custom": only(old["custom"], "name") | {"input": text}}
            return {"function": function(old.get("function") or old)}

        names = ("tool_call_id", "tool_name", "name") if message.role is Role.TOOL else ()
        new = only(entry, "role", *names) | {"content": text}
        if message.from_model and entry.get("tool_calls"):
            new["tool_calls"] = [only(old, "id", "type") | call(old) for old in entry["tool_calls"]]
        if message.from_model and entry.get("function_call"):
            new["function_call"] = function(entry["function_call"])
        return new

    def has_empty_call_list(self, entry: Entry) -> bool:
        might = (
            entry.message.from_model and not entry.message.calls and b'"tool_calls"' in entry.raw
        )
        return might and loads(entry.raw).get("tool_calls") == []

    def disown(self, entry: Json) -> None:
        entry.pop("reasoning_signature", None)
        for call in objects(entry, "tool_calls"):
            call.pop("extra_content", None)

    def adopt(self, entry: Json) -> None:
        for call in objects(entry, "tool_calls")[:1]:
            call["extra_content"] = {"google": {"thought_signature": NO_SIGNATURE}}


def _content(entry: Json) -> Iterator[Block]:
    if isinstance(entry.get("content"), str):
        yield Block(Kind.TEXT, ("content",), entry["content"])
    else:
        for index, part in enumerate(objects(entry, "content")):
            yield _part(part, ("content", index))
    for index, image in enumerate(field(entry, "images", list)):
        yield media_block(("images", index), Media(data=to_text(image)), image=True)
    if audio := field(entry, "audio", dict):
        yield opaque(audio, ("audio",))
    if refusal := field(entry, "refusal", str):
        yield Block(Kind.TEXT, ("refusal",), refusal)


def _part(part: Json, path: JsonPath) -> Block:
    match field(part, "type", str, required=True):
        case "text":
            return Block(Kind.TEXT, path, field(part, "text", str, required=True))
        case "image_url" if isinstance(part.get("image_url"), str):
            return media_block(path, media_at(part["image_url"]), image=True)
        case "image_url":
            image = field(part, "image_url", dict, required=True)
            media = media_at(field(image, "url", str), field(image, "detail", str))
            return media_block(path, media, image=True)
        case "thinking":
            # Mistral's holds text parts, and a gateway's holds Claude's signature.
            thought = part.get("thinking")
            if isinstance(thought, list):
                thought = "".join(peek(each, "text", str) for each in thought)
            signature = field(part, "signature", str)
            return Block(Kind.REASONING, path, to_text(thought or ""), signature=signature)
        case "input_audio":
            audio = field(part, "input_audio", dict)
            media = Media(f"audio/{field(audio, 'format', str)}", field(audio, "data", str))
            return media_block(path, media, image=False)
        case "file":
            data = field(field(part, "file", dict), "file_data", str)
            return media_block(path, media_at(data), image=False)
    return opaque(part, path)


def _reasoning(entry: Json) -> Iterator[Block]:
    for key in _REASONING_TEXT:
        if entry.get(key):
            yield Block(Kind.REASONING, (key,), to_text(entry[key]))
    for key in _REASONING_SIGNED:
        if entry.get(key):
            yield Block(Kind.REASONING, (key,), signature=to_text(entry[key]))


def _calls(entry: Json) -> Iterator[Block]:
    calls: list[tuple[JsonPath, Json]] = [
        (("tool_calls", index), call) for index, call in enumerate(objects(entry, "tool_calls"))
    ]
    if legacy := field(entry, "function_call", dict):
        calls.append((("function_call",), legacy))
    for path, call in calls:
        holder, key = _arguments_at(call)
        google = peek(call.get("extra_content"), "google", dict)
        yield Block(
            Kind.TOOL_CALL,
            path,
            to_text(holder.get(key, "")),
            call_id=field(call, "id", str),
            name=field(holder, "name", str),
            signature=field(google, "thought_signature", str),
        )


def _arguments_at(call: Json) -> tuple[Json, str]:
    if custom := field(call, "custom", dict):
        return custom, "input"
    return field(call, "function", dict) or call, "arguments"
