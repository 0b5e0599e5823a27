"""Stored messages as content: a block as it is, and messages as a transcript."""

import base64
import binascii
from collections.abc import Iterable

from ctxd.fitting.references import block_reference, message_reference
from ctxd.fitting.stubs.text import size_of
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Entry, Kind, Media
from ctxd.messages.quoting import fenced, one_line
from ctxd.offload.content import Held

_NOUNS = {
    Kind.TEXT: "text",
    Kind.IMAGE: "image",
    Kind.TOOL_CALL: "call",
    Kind.TOOL_RESULT: "result",
    Kind.REASONING: "reasoning",
    Kind.OPAQUE: "other content",
}


def transcript(messages: Iterable[tuple[bytes, Entry]]) -> bytes:
    """Each message is given with its node. Text is fenced, so that none passes for a heading."""
    return b"\n".join(jsonio.utf8(_message(*message)) for message in messages)


def block_content(id: str, block: Block) -> Held:
    if block.media and block.media.data:
        content = Held(id, _file(block.media))
        content.media_type = one_line(jsonio.well_formed(block.media.media_type), 100) or (
            "image/*" if block.kind is Kind.IMAGE else "application/octet-stream"
        )
    else:
        content = Held(id, jsonio.utf8(block.media.url if block.media else block.text))
    content.attachments = [f"{id}.{number}" for number in range(len(block.attachments))]
    return content


def title(block: Block) -> str:
    words = _NOUNS[block.kind], block.name, block.call_id, "(failed)" * block.is_error
    return one_line(" ".join(words), 200)


def result_title(call: Block) -> str:
    return jsonio.well_formed(one_line(f"result of {call.name} {call.text[:400]}", 120))


def _message(node: bytes, entry: Entry) -> str:
    blocks = enumerate(entry.message.blocks)
    texts = [_block(block_reference(node, position), block) for position, block in blocks]
    return f"## {message_reference(node)} {entry.message.role}\n{''.join(texts)}"


def _block(id: str, block: Block) -> str:
    text = f"{id} {title(block)}:\n"
    if block.media:
        text += one_line(f"{block.media.media_type} ({size_of(block)})", 200) + "\n"
    if content := block.media.url if block.media else block.text:
        text += fenced(content) + "\n"
    for number, attachment in enumerate(block.attachments):
        text += _block(f"{id}.{number}", attachment)
    return text


def _file(media: Media) -> bytes:
    try:
        # Gemini's SDK writes the URL-safe alphabet, and some hosts leave out the padding.
        return base64.urlsafe_b64decode(media.data + "==")
    except (binascii.Error, ValueError):
        return jsonio.utf8(media.data)
