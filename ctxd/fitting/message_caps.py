"""Finds the messages that hold more media, or larger, than a server takes in one."""

from collections.abc import Iterator

from ctxd.fitting.stubs.text import human_size
from ctxd.fitting.view import View, media_in
from ctxd.messages.model import Block, Kind
from ctxd.messages.repair import Item
from ctxd.models.acceptance import MessageCaps
from ctxd.tokens.images import dimensions


def crowded(view: View, caps: MessageCaps) -> Iterator[tuple[Item, str]]:
    """Each entry that is over a cap, with what is wrong."""
    for segment in view.segments:
        is_large = segment.large_images or segment.size > min(caps.image_size, caps.document_size)
        if segment.media > min(caps.images, caps.documents) or (segment.media and is_large):
            for item in segment.items:
                media = [each for block in item.entry.message.blocks for each in media_in(block)]
                if problem := excess(media, caps):
                    yield item, problem


def excess(blocks: list[Block], caps: MessageCaps) -> str:
    """In what the media of one message go over a cap, or nothing."""
    media = [(block.kind, block.media) for block in blocks if block.media]
    images = [each.data for kind, each in media if kind is Kind.IMAGE]
    documents = [e.data for _, e in media if e.media_type.startswith(("application/", "text/"))]
    for noun, own, most, largest in (
        ("image", images, caps.images, caps.image_size),
        ("document", documents, caps.documents, caps.document_size),
    ):
        if len(own) > most:
            return f"{len(own):,} {noun}s; the provider takes {most:,} in one"
        if (size := max(map(len, own), default=0) * 3 // 4) > largest:
            return f"{human_size(size)} in one {noun}; the provider takes {human_size(largest)}"
    side = max((max(dimensions(data) or (0,)) for data in images), default=0)
    if side > caps.image_side:
        return f"an image with a side of {side:,} pixels; the provider takes {caps.image_side:,}"
    return ""
