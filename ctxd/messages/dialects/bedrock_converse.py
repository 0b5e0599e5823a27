"""Amazon Bedrock's Converse API. A block has one key and no `type`. Bytes are in base64."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from ctxd.errors import InvalidArgument
from ctxd.messages.dialects.dialect import Dialect
from ctxd.messages.dialects.parts import (
    ANNOTATION,
    Marker,
    either,
    field,
    first_positive,
    locate,
    malformed,
    media_block,
    objects,
    only,
    opaque,
    overwrite,
    peek,
    read_role,
    result_block,
    with_schema,
)
from ctxd.messages.frame import Choice, Settings
from ctxd.messages.jsonio import loads, to_text
from ctxd.messages.model import Block, Json, JsonPath, Kind, Media, Message, Role

CACHE_POINT = "cachePoint"
_ROLES = {"user": Role.USER, "assistant": Role.ASSISTANT, "system": Role.SYSTEM}
_OWN_FIELDS = {
    "inferenceConfig",
    "toolConfig",
    "additionalModelRequestFields",
    "guardrailConfig",
    "promptVariables",
    "outputConfig",
    "performanceConfig",
    "requestMetadata",
}
_OPENING_BLOCK = (
    rb'\[\s*\{\s*"(?:text"\s*:\s*"(?:[^"\\]++|\\.)*+"\s*\}'
    rb"|(?:toolUse|toolResult|reasoningContent|guardContent|cachePoint"
    rb'|searchResult|citationsContent|toolAddition|toolRemoval)"'
    rb'|(?:image|document|video|audio)"\s*:\s*\{\s*"(?:format|name|source)")'
)
_OWN_SYSTEM = re.compile(_OPENING_BLOCK)
_CHOICES = {"any": Choice.ANY, "tool": Choice.NAMED}
_CALL = re.compile(rb'"toolUse"\s*:\s*\{')
_NO_TOOL = {
    "name": "no_tool",
    "description": "No tool can be used now. Never call this: answer in text.",
    "parameters": {"type": "object", "properties": {}},
}
_TEXT_DOCUMENTS = ("csv", "html", "md", "txt")


class BedrockConverse(Dialect):
    name = "bedrock-converse"
    history_key = "messages"
    system_keys = ("system",)
    tool_keys = ("toolConfig",)
    entry_sign = rb'content"\s*:\s*' + _OPENING_BLOCK
    marker_sign = CACHE_POINT.encode()
    marked_fields = (("toolConfig", "tools"), ("system",))
    content_may_be_text = False
    calls_share_entry = True
    results_share_entry = True
    results_lead = True
    strict_turns = True
    refuses_blank_text = True
    unique_call_ids = True
    call_id_pattern = re.compile(r"[a-zA-Z0-9_.:-]{1,64}")

    def owns_frame(self, fields: Mapping[str, bytes], opening: bytes) -> bool:
        # InvokeModel's parameters have a `modelId` too, beside the model's own format.
        names_model = "modelId" in fields and "anthropic_version" not in fields
        has_system = _OWN_SYSTEM.match(fields.get("system", b""))
        return bool(names_model or has_system or _OWN_FIELDS & fields.keys())

    def is_usual_for(self, model: bytes, history: Sequence[bytes]) -> bool:
        return False

    def model(self, fields: Json) -> str:
        return field(fields, "modelId", str) or super().model(fields)

    def tool_definitions(self, fields: Json) -> list[Json]:
        tools = objects(field(fields, "toolConfig", dict), "tools")
        # Claude's built-in tools are passed on in its own format.
        passed_on = objects(field(fields, "additionalModelRequestFields", dict), "tools")
        return [_definition(tool) for tool in tools if not tool.get(CACHE_POINT)] + passed_on

    def settings(self, fields: Json) -> Settings:
        choice = peek(fields.get("toolConfig"), "toolChoice", dict)
        thinking = either(
            fields.get("additionalModelRequestFields"), "thinking", "reasoning_config"
        )
        return Settings(
            first_positive(peek(fields, "inferenceConfig", dict), "maxTokens"),
            choice=next((_CHOICES[key] for key in choice if key in _CHOICES), Choice.AUTO),
            chosen=peek(choice.get("tool"), "name", str),
            response=_response(fields),
            thinking=peek(thinking, "type", str),
        )

    def mend_frame(self, fields: Json) -> None:
        super().mend_frame(fields)
        if isinstance(system := fields.get("system"), list):
            fields["system"] = [p for p in system if p.get("text") is None or p["text"].strip()]

    def missing_fields(self, fields: Json, history: Sequence[bytes]) -> Json:
        # A body with no model is only part of a request, and its host adds the rest.
        is_complete = "modelId" not in fields or peek(fields.get("toolConfig"), "tools", list)
        # A prompt of Prompt management brings its tools, and Bedrock refuses any beside them.
        is_managed = ":prompt/" in peek(fields, "modelId", str)
        if is_complete or is_managed or not any(map(_CALL.search, history)):
            return {}
        return {"toolConfig": {"tools": self.offered([_NO_TOOL])}}

    def offered(self, functions: list[Json]) -> list[Json]:
        return [
            {
                "toolSpec": only(f, "name", "description")
                | {"inputSchema": {"json": f["parameters"]}}
            }
            for f in functions
        ]

    def read(self, entry: Json) -> Message:
        role = read_role(entry, _ROLES)
        return Message(role, tuple(_content(entry, (), from_model=role is Role.ASSISTANT)))

    def replace(self, entry: Json, block: Block, text: str) -> None:
        part = locate(entry, block.path)
        if block.kind is Kind.TOOL_RESULT:
            part["toolResult"]["content"] = [self.text_part(text)]
        elif block.kind is Kind.TOOL_CALL:
            call = part["toolUse"]
            call["input"] = text if isinstance(call.get("input"), str) else loads(text)
        elif block.kind is Kind.TEXT and part.get("guardContent"):
            part["guardContent"]["text"]["text"] = text
        elif part.get("citationsContent"):
            overwrite(part, self.text_part(text))
        else:
            self.replace_part(entry, block, text)

    def result_entry(self, caller: Json, call: Block, text: str) -> Json:
        # Only Claude and Nova take a `status`.
        result = {"toolUseId": call.call_id, "content": [self.text_part(text)]}
        return {"role": "user", "content": [{"toolResult": result}]}

    def needs_output(self, result: Block) -> bool:
        return True

    def erased(self, entry: Json, message: Message, text: str) -> Json:
        parts: list[Json] = []
        for part in self.parts(entry):
            if call := part.get("toolUse"):
                kept = only(call, "toolUseId", "name", "type")
                parts.append({"toolUse": kept | {"input": {"erased": text}}})
            elif result := part.get("toolResult"):
                kept = only(result, "toolUseId", "status", "type")
                parts.append({"toolResult": kept | {"content": [self.text_part(text)]}})
        return {"role": entry["role"], "content": parts or [self.text_part(text)]}

    def answer_with(self, entry: Json, result: Block, text: str) -> bool:
        answer = locate(entry, result.path)["toolResult"]
        answer["content"] = [*self.parts(answer), self.text_part(text)]
        return True

    def user_entry(self, text: str) -> Json:
        return {"role": "user", "content": [self.text_part(text)]}

    def text_part(self, text: str) -> Json:
        return {"text": text}

    def takes_marker(self, part: Json) -> bool:
        # Bedrock refuses a marker directly after reasoning, and after most kinds of document.
        return any(map(part.get, ("text", "image", "toolResult", "toolSpec")))

    def with_marker(self, part: Json, marker: Marker) -> list[Json]:
        return [part, {CACHE_POINT: marker.spelled(type="default")}]

    def markers_in(self, entry: Json) -> list[tuple[int, str]]:
        points = enumerate(part.get(CACHE_POINT) for part in self.parts(entry))
        return [(index, peek(point, "ttl", str)) for index, point in points if point]

    def unmark(self, entry: Json, count: int) -> None:
        for index, _ in reversed(self.markers_in(entry)[:count]):
            del entry["content"][index]

    def strip_cache_markers(self, entry: Json) -> bool:
        parts = self.parts(entry)
        kept = [part for part in parts if not part.get(CACHE_POINT)]
        if len(kept) < len(parts):
            entry["content"] = kept
        return len(kept) < len(parts)

    def uncite(self, entry: Json, block: Block) -> None:
        self.replace(entry, block, block.text)

    def rename_call(self, part: Json, call_id: str) -> None:
        (part.get("toolUse") or part["toolResult"])["toolUseId"] = call_id


def _definition(tool: Json) -> Json:
    if built_in := field(tool, "systemTool", dict):
        return {"type": field(built_in, "name", str, required=True)}
    spec = field(tool, "toolSpec", dict, required=True)
    schema = field(spec, "inputSchema", dict).get("json")
    return only(spec, "name", "description", "strict") | {"input_schema": schema}


def _response(fields: Json) -> Json:
    structure = peek(peek(fields.get("outputConfig"), "textFormat", dict), "structure", dict)
    response = peek(structure, "jsonSchema", dict)
    try:
        return with_schema(response | {"schema": loads(peek(response, "schema", str) or "{}")})
    except InvalidArgument:
        raise malformed('the "schema" in "outputConfig" must hold JSON') from None


def _content(holder: Json, path: JsonPath, *, from_model: bool = False) -> Iterable[Block]:
    for index, part in enumerate(objects(holder, "content")):
        if not part.get(CACHE_POINT):
            yield _block(part, (*path, "content", index), from_model=from_model)


def _block(part: Json, path: JsonPath, *, from_model: bool) -> Block:
    keys = [key for key, value in part.items() if value is not None and key != ANNOTATION]
    if len(keys) != 1:
        raise malformed('a block must have exactly one key, such as "text" or "toolUse"')
    match key := keys[0]:
        case "text":
            return Block(Kind.TEXT, path, field(part, key, str))
        case "json":
            return Block(Kind.TEXT, path, to_text(part[key]))
        case "toolUse":
            return _call(part, path)
        case "toolResult":
            return _result(part, path, from_model=from_model)
        case "reasoningContent":
            thought = field(field(part, key, dict), "reasoningText", dict)
            signature = field(thought, "signature", str) or field(part[key], "redactedContent", str)
            return Block(Kind.REASONING, path, field(thought, "text", str), signature=signature)
        case "image" | "document" | "video" | "audio":
            return _media(key, field(part, key, dict), path) or opaque(part, path)
        case "guardContent":
            guarded = field(part, key, dict)
            if text := field(guarded, "text", dict):
                return Block(Kind.TEXT, path, field(text, "text", str, required=True))
            return _media("image", field(guarded, "image", dict), path) or opaque(part, path)
        case "citationsContent":
            texts = (field(p, "text", str) for p in objects(field(part, key, dict), "content"))
            return Block(Kind.TEXT, path, "".join(texts), cites=True)
        case "toolAddition":
            return opaque(part, path, (peek(peek(part[key], "tool", dict), "name", str),))
        case "toolRemoval":
            return replace(opaque(part, path), withdraws=True)
    return opaque(part, path)


def _call(part: Json, path: JsonPath) -> Block:
    call = field(part, "toolUse", dict)
    call_id = field(call, "toolUseId", str, required=True)
    if call.get("type") == "server_tool_use":
        return opaque(part, path, opens=call_id)
    arguments, name = to_text(call.get("input", {})), field(call, "name", str)
    return Block(Kind.TOOL_CALL, path, arguments, call_id=call_id, name=name)


def _result(part: Json, path: JsonPath, *, from_model: bool) -> Block:
    result = field(part, "toolResult", dict)
    call_id = field(result, "toolUseId", str, required=True)
    # The result of one of Bedrock's own tools is in the model's message.
    if from_model:
        return opaque(part, path, answers=call_id)
    content = list(_content(result, (*path, "toolResult")))
    return result_block(path, content, call_id, is_error=result.get("status") == "error")


def _media(kind: str, block: Json, path: JsonPath) -> Block | None:
    """None for a document that is given as text."""
    source, form = field(block, "source", dict), field(block, "format", str)
    data, url = field(source, "bytes", str), field(field(source, "s3Location", dict), "uri", str)
    if not (data or url):
        return None
    if kind == "document":
        kind = "text" if form in _TEXT_DOCUMENTS else "application"
    return media_block(path, Media(f"{kind}/{form}", data, url), image=kind == "image")
