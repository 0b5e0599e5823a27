"""Bedrock's binary fields, which boto3 takes as bytes and the daemon as base64."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

_MEDIA = ("image", "document", "video", "audio")
_KEYS = (b'"bytes"', b'"redactedContent"')


def restore_blobs(written: dict[str, Any], spelled: bytes, sent: dict[str, Any]) -> None:
    """Decode the blobs in what the daemon wrote, unless the host itself gives them in base64.

    boto3 would encode a string a second time.
    """
    if not any(key in spelled for key in _KEYS):
        return
    if not any(isinstance(holder[key], str) for holder, key in _in_body(sent)):
        for holder, key in _in_body(written):
            holder[key] = b64decode(holder[key])


def _in_body(body: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    messages = body.get("messages")
    for message in messages if isinstance(messages, list | tuple) else ():
        yield from _in_blocks(_at(message, "content"))
    yield from _in_blocks(body.get("system"))


def _in_blocks(blocks: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Each blob's holder and key. A call's input and a JSON result hold none."""
    for block in blocks if isinstance(blocks, list | tuple) else ():
        yield from _in_blocks(_at(block, "toolResult", "content"))
        media = _at(block, "guardContent") or block
        places = [(_at(media, kind, "source"), "bytes") for kind in _MEDIA]
        places.append((_at(block, "reasoningContent"), "redactedContent"))
        yield from (place for place in places if _at(*place) is not None)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value
