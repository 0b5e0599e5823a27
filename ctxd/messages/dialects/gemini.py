"""Google's generateContent API, which accepts its field names in camel case and in snake case."""

from typing import Any

from msgspec.structs import replace

from ctxd.messages.dialects.dialect import Dialect
from ctxd.messages.dialects.parts import (
    either,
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
    with_schema,
)
from ctxd.messages.frame import Settings
from ctxd.messages.jsonio import loads, to_text
from ctxd.messages.model import Block, Json, JsonPath, Kind, Media, Message, Role

_ROLES = {"user": Role.USER, "model": Role.ASSISTANT, "function": Role.USER, "tool": Role.USER}
_SIGNATURE = ("thoughtSignature", "thought_signature")
_CALL = ("functionCall", "function_call")
_RESPONSE = ("functionResponse", "function_response")
_MEDIA = ("inlineData", "inline_data", "fileData", "file_data")
_URI = ("fileUri", "file_uri", "uri")
_OWN_TOOLS = ("toolCall", "tool_call", "toolResponse", "tool_response")
_OPENAPI_SCHEMA = ("responseSchema", "response_schema")
_JSON_SCHEMA = ("responseJsonSchema", "response_json_schema")
# Gemini 3 wants a signature on the calls of the turn in progress, and documents this placeholder.
NO_SIGNATURE = "skip_thought_signature_validator"


class Gemini(Dialect):
    name = "gemini"
    history_key = "contents"
    content_key = "parts"
    wrapper_keys = ("generateContentRequest", "generate_content_request")
    content_may_be_text = False
    part_keys = ("parts",)
    system_keys = ("systemInstruction", "system_instruction")
    tool_keys = ("tools", "config")
    held_history_keys = ("cachedContent", "cached_content")
    calls_share_entry = True
    results_share_entry = True
    strict_turns = True

    def flattened(self, fields: Json) -> Json:
        # Google's SDK takes the system prompt, tools, cache and settings in `config`.
        return peek(fields, "config", dict) | fields

    def system_entry(self, fields: Json, key: str) -> Json:
        value = fields[key]
        if isinstance(value, list):
            return {"parts": [self.text_part(p) if isinstance(p, str) else p for p in value]}
        prompt = field(fields, key, dict)
        return only(prompt, "parts") or prompt

    def tool_definitions(self, fields: Json) -> list[Json]:
        return [
            definition
            for tool in super().tool_definitions(fields)
            for definition in (
                objects(tool, "functionDeclarations") + objects(tool, "function_declarations")
                or [tool]
            )
        ]

    def settings(self, fields: Json) -> Settings:
        fields = fields | peek(
            fields, _key(fields, ("generationConfig", "generation_config")), dict
        )
        tools = either(fields, "toolConfig", "tool_config")
        return Settings(
            first_positive(fields, "max_output_tokens", "maxOutputTokens"),
            choice=read_choice(either(tools, "functionCallingConfig", "function_calling_config")),
            response=with_schema({"schema": either(fields, *_OPENAPI_SCHEMA, *_JSON_SCHEMA)}),
            response_is_openapi=any(key in fields for key in _OPENAPI_SCHEMA),
            detail=_detail(str(either(fields, "mediaResolution", "media_resolution") or "")),
        )

    def offered(self, functions: list[Json]) -> list[Json]:
        return [{"functionDeclarations": functions}]

    def lone_entry(self, history: Any) -> Json | None:
        if isinstance(history, str):
            return self.user_entry(history)
        return history if isinstance(history, dict) else None

    def text_entry(self, text: str) -> Json:
        return self.user_entry(text)

    def read(self, entry: Json) -> Message:
        if _is_bare_part(entry):
            block = _block(entry, ())
            return Message(Role.ASSISTANT if block.kind is Kind.TOOL_CALL else Role.USER, (block,))
        role = read_role(entry, _ROLES, default="user")
        if isinstance(entry.get("parts"), dict):
            return Message(role, (_block(entry["parts"], ("parts",)),))
        parts = objects(entry, "parts")
        blocks = [_block(part, ("parts", index)) for index, part in enumerate(parts)]
        # A turn in which Google ran a tool of its own needs every signature back.
        if role is Role.ASSISTANT and any(_key(part, _OWN_TOOLS) for part in parts):
            blocks = [replace(block, sealed=True) for block in blocks]
        return Message(role, tuple(blocks))

    def replace(self, entry: Json, block: Block, text: str) -> None:
        part = locate(entry, block.path)
        if block.kind is Kind.TOOL_RESULT:
            response = part[_key(part, _RESPONSE)]
            response["response"] = {"error" if block.is_error else "output": text}
            response.pop("parts", None)
        elif block.kind is Kind.TOOL_CALL:
            part[_key(part, _CALL)]["args"] = loads(text)
        else:
            self.replace_part(entry, block, text)
        if block.kind is Kind.TOOL_CALL and block.signature:
            _sign_with_placeholder(part)
        else:
            _unsign(part)

    def result_entry(self, caller: Json, call: Block, text: str) -> Json:
        call_id = {"id": call.call_id} if call.call_id else {}
        response = call_id | {"name": call.name, "response": {"error": text}}
        return {"role": "user", "parts": [{"functionResponse": response}]}

    def erased(self, entry: Json, message: Message, text: str) -> Json:
        parts: list[Json] = []
        for block in message.blocks:
            names = {"name": block.name} | ({"id": block.call_id} if block.call_id else {})
            if block.kind is Kind.TOOL_CALL:
                parts.append({"functionCall": names | {"args": {"erased": text}}})
            elif block.kind is Kind.TOOL_RESULT:
                parts.append({"functionResponse": names | {"response": {"output": text}}})
        role = entry.get("role") or ("model" if message.from_model else "user")
        return {"role": role, "parts": parts or [self.text_part(text)]}

    def user_entry(self, text: str) -> Json:
        return {"role": "user", "parts": [self.text_part(text)]}

    def model_entry(self, text: str) -> Json:
        return {"role": "model", "parts": [self.text_part(text)]}

    def shown_to_user(self, entry: Json, result: Block, text: str) -> Json:
        part = locate(entry, result.path)
        media = objects(part[_key(part, _RESPONSE)], "parts")
        return {"role": "user", "parts": [self.text_part(text), *media]}

    def text_part(self, text: str) -> Json:
        return {"text": text}

    def parts(self, entry: Json) -> list[Json]:
        return [entry] if _is_bare_part(entry) else super().parts(entry)

    def with_parts(self, entry: Json, parts: list[Json]) -> Json:
        if _is_bare_part(entry):
            entry = {"role": "model" if _key(entry, _CALL) else "user"}
        return super().with_parts(entry, parts)

    def disown(self, entry: Json) -> None:
        for part in self.parts(entry):
            _unsign(part)

    def adopt(self, entry: Json) -> None:
        for part in [part for part in self.parts(entry) if _key(part, _CALL)][:1]:
            _sign_with_placeholder(part)


def _key(part: Json, spellings: tuple[str, ...]) -> str:
    for key in spellings:
        if part.get(key) is not None:
            return key
    return ""


def _is_bare_part(entry: Json) -> bool:
    """Google's SDK takes a part, or an uploaded file, in the place of a message."""
    return bool(entry) and "parts" not in entry and "role" not in entry


def _sign_with_placeholder(part: Json) -> None:
    # The SDK refuses a field that is spelled both ways, even if one is null.
    part[next((key for key in _SIGNATURE if key in part), _SIGNATURE[0])] = NO_SIGNATURE


def _unsign(part: Json) -> None:
    part.pop(_key(part, _SIGNATURE), None)


def _block(part: Json, path: JsonPath) -> Block:
    signature = field(part, _key(part, _SIGNATURE), str)
    if key := _key(part, _CALL):
        call = field(part, key, dict)
        return Block(
            Kind.TOOL_CALL,
            path,
            to_text(field(call, "args", dict)),
            call_id=field(call, "id", str),
            name=field(call, "name", str, required=True),
            signature=signature,
        )
    if key := _key(part, _RESPONSE):
        return _result(field(part, key, dict), path)
    if key := _key(part, _MEDIA):
        return _media(field(part, key, dict), part, path)
    if part.get("text") is not None:
        kind = Kind.REASONING if part.get("thought") else Kind.TEXT
        return Block(kind, path, field(part, "text", str), signature=signature)
    return _media(part, part, path) if peek(part, _key(part, _URI), str) else opaque(part, path)


def _media(source: Json, part: Json, path: JsonPath) -> Block:
    media_type = field(source, _key(source, ("mimeType", "mime_type")), str)
    resolution = part.get(_key(part, ("mediaResolution", "media_resolution")))
    url, detail = peek(source, _key(source, _URI), str), _detail(peek(resolution, "level", str))
    media = Media(media_type, field(source, "data", str), url, detail)
    return media_block(path, media, image=media_type.startswith("image/"))


def _detail(resolution: str) -> str:
    """One of Gemini's resolutions, in the words of an image's `detail`."""
    return resolution.lower().removeprefix("media_resolution_")


def _result(result: Json, path: JsonPath) -> Block:
    response = result.get("response")
    lone = list(response.items()) if isinstance(response, dict) and len(response) == 1 else []
    # A lone string, such as {"output": "..."}, is read as the text that it is.
    output = lone[0][1] if lone and isinstance(lone[0][1], str) else to_text(response)
    return Block(
        Kind.TOOL_RESULT,
        path,
        output,
        call_id=field(result, "id", str),
        name=field(result, "name", str, required=True),
        is_error=isinstance(response, dict) and bool(response.get("error")),
        attachments=tuple(_block(part, path) for part in objects(result, "parts")),
    )
