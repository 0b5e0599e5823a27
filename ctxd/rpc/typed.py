"""Converts typed messages to and from their stored JSON, the typed dialect."""

import base64
import threading
from collections.abc import Iterable

from cachetools import LRUCache, cached

from ctxd.caller import tenant_key
from ctxd.contract import enum_value, enum_words
from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.messages.dialects import TYPED
from ctxd.messages.dialects.parts import ANNOTATION, CACHE_MARKER
from ctxd.messages.model import Json
from ctxd.messages.request import Request, assemble, check_length
from ctxd.v1 import message_pb2 as pb

_CACHE_BYTES = 16 * 2**20


def read_prompt(prompt: pb.Prompt, *, appended: bool) -> Request:
    check_length(len(prompt.messages))
    fields: Json = {"messages": []}
    if prompt.system:
        fields["system"] = _blocks(prompt.system)
    if prompt.tools:
        fields["tools"] = [_tool(tool) for tool in prompt.tools]
    if prompt.response_schema:
        schema = _schema(prompt.response_schema, "response_schema")
        fields["output_format"] = {"type": "json_schema", "schema": schema}
    if prompt.max_output_tokens:
        fields["max_tokens"] = prompt.max_output_tokens
    history = [_entry(message.SerializeToString()) for message in prompt.messages]
    raw_fields = tuple((key, jsonio.dumps(value)) for key, value in fields.items())
    return assemble(TYPED, raw_fields, history, appended=appended)


def write_frame(fields: Json, prompt: pb.Prompt) -> None:
    """Fill in all of a prompt but its messages."""
    prompt.system.extend(map(_typed_block, fields.get("system", ())))
    for tool in fields.get("tools", ()):
        schema = jsonio.to_text(tool.get("input_schema", ""))
        added = prompt.tools.add(
            name=tool["name"], description=tool["description"], parameters_schema=schema
        )
        if CACHE_MARKER in tool:
            added.cache_marker.ttl = tool[CACHE_MARKER]["ttl"]
    prompt.response_schema = jsonio.to_text(fields.get("output_format", {}).get("schema", ""))
    prompt.max_output_tokens = fields.get("max_tokens", 0)


@cached(LRUCache(_CACHE_BYTES, lambda data: 2 * len(data) + 200), tenant_key, lock=threading.Lock())
def message_bytes(raw: bytes) -> bytes:
    """The serialised `Message` of a stored entry."""
    entry = jsonio.loads(raw)
    blocks = map(_typed_block, TYPED.parts(entry))
    role = enum_value(pb.Role, entry["role"])
    return pb.Message(role=role, blocks=blocks, id=entry.get("id", "")).SerializeToString()


@cached(LRUCache(_CACHE_BYTES, lambda raw: 2 * len(raw) + 200), tenant_key, lock=threading.Lock())
def _entry(data: bytes) -> bytes:
    """Hosts send the same messages turn after turn, so the conversion is remembered."""
    message = pb.Message.FromString(data)
    role = enum_words(pb.Role, message.role)
    entry = {"role": role, "content": _blocks(message.blocks)}
    return jsonio.dumps(entry | {"id": message.id} if message.id else entry)


def _schema(text: str, name: str) -> object:
    try:
        return jsonio.loads(text)
    except InvalidArgument as error:
        raise InvalidArgument(error.reason, f"{name}: {error.message}") from None


def _tool(tool: pb.Tool) -> Json:
    value: Json = {"name": tool.name, "description": tool.description}
    if tool.parameters_schema:
        value["input_schema"] = _schema(tool.parameters_schema, f'The schema of "{tool.name}"')
    if tool.HasField("cache_marker"):
        value[CACHE_MARKER] = {"ttl": tool.cache_marker.ttl}
    return value


def _blocks(blocks: Iterable[pb.Block]) -> list[Json]:
    parts = []
    for block in blocks:
        part = _part(block)
        if block.origin or block.ephemeral:
            origin = enum_words(pb.Origin, block.origin) if block.origin else ""
            part[ANNOTATION] = {"origin": origin} | ({"ephemeral": True} if block.ephemeral else {})
        if block.HasField("cache_marker"):
            part[CACHE_MARKER] = {"ttl": block.cache_marker.ttl}
        parts.append(part)
    return parts


def _part(block: pb.Block) -> Json:
    match block.WhichOneof("kind"):
        case "text":
            return {"type": "text", "text": block.text}
        case "image":
            image = block.image
            source = {"media_type": image.media_type, "url": image.url, "detail": image.detail}
            return {"type": "image", "source": source | {"data": _base64(image.data)}}
        case "tool_call":
            call = block.tool_call
            part = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
            return part | {"signature": call.signature} if call.signature else part
        case "tool_result":
            result = block.tool_result
            return {
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "name": result.name,
                "content": _blocks(result.content),
                "is_error": result.is_error,
            }
        case "reasoning":
            thought = block.reasoning
            return {"type": "thinking", "thinking": thought.text, "signature": thought.signature}
        case "opaque":
            return {
                "type": "opaque",
                "kind": block.opaque.type,
                "text": block.opaque.text,
                "media_type": block.opaque.media_type,
                "data": _base64(block.opaque.data),
                "loads": list(block.opaque.loaded_tools),
            }
    raise InvalidArgument("MALFORMED_REQUEST", "A block has no content. Set one of its kinds.")


def _typed_block(part: Json) -> pb.Block:
    block = _typed_content(part)
    annotation = part.get(ANNOTATION, {})
    block.origin = enum_value(pb.Origin, annotation.get("origin") or "unspecified")
    block.ephemeral = annotation.get("ephemeral", False)
    if CACHE_MARKER in part:
        block.cache_marker.ttl = part[CACHE_MARKER]["ttl"]
    return block


def _typed_content(part: Json) -> pb.Block:
    match part["type"]:
        case "text":
            return pb.Block(text=jsonio.well_formed(part["text"]))
        case "image":
            source = part["source"]
            return pb.Block(image=pb.Image(**source | {"data": base64.b64decode(source["data"])}))
        case "tool_use":
            arguments, signature = jsonio.well_formed(part["input"]), part.get("signature", "")
            call = pb.ToolCall(
                id=part["id"], name=part["name"], arguments=arguments, signature=signature
            )
            return pb.Block(tool_call=call)
        case "tool_result":
            result = pb.ToolResult(
                call_id=part["tool_use_id"],
                name=part["name"],
                content=map(_typed_block, TYPED.parts(part)),
                is_error=part["is_error"],
            )
            return pb.Block(tool_result=result)
        case "thinking":
            return pb.Block(
                reasoning=pb.Reasoning(text=part["thinking"], signature=part["signature"])
            )
    opaque = pb.Opaque(
        type=part["kind"],
        text=part["text"],
        media_type=part["media_type"],
        data=base64.b64decode(part["data"]),
        loaded_tools=part["loads"],
    )
    return pb.Block(opaque=opaque)


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
