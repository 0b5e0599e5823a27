"""Conversations and their messages: read past the first page, and shown in a line each."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ctxd.client.api import Client, Conversation
from ctxd.contract import enum_words
from ctxd.messages.quoting import one_line
from ctxd.v1 import conversation_pb2 as pb
from ctxd.v1.message_pb2 import Origin, Role

if TYPE_CHECKING:
    from ctxd.messages.model import Block

# Characters of a block that are read, and of a message that are shown.
_READ = 400
_PREVIEW = 56


def all_conversations(ctx: Client) -> pb.ListConversationsResponse:
    every = page = ctx.conversations()
    while page.next_page_token:
        page = ctx.conversations(page_token=page.next_page_token)
        every.conversations.extend(page.conversations)
    every.next_page_token = ""
    return every


def all_messages(chat: Conversation, *, window: bool, whole: bool = False) -> pb.GetHistoryResponse:
    """Unless `whole`, with only as much of each text as a preview needs."""
    characters = 2**31 - 1 if whole else _READ
    every = page = chat.history(window=window, max_characters=characters)
    while page.messages and len(every.messages) < page.total:
        page = chat.history(window=window, offset=len(every.messages), max_characters=characters)
        every.messages.extend(page.messages)
    return every


def speaker_of(message: pb.HistoryMessage) -> str:
    origins = {enum_words(Origin, block.origin) for block in message.blocks}
    is_hosts = message.index >= 0 or message.role == Role.ROLE_SYSTEM
    return speaker(enum_words(Role, message.role), origins) if is_hosts else "ctxd"


def speaker(role: str, origins: set[str]) -> str:
    """The user's role also carries what tools print and what hosts inject."""
    if role == "user" and "tool" in origins:
        return "tool"
    return "host" if role == "user" and origins == {"injected"} else role


def preview(blocks: Iterable["Block | pb.HistoryBlock"]) -> str:
    text = " ".join(f"{block.name} {block.text[:_READ]}" for block in blocks)
    return "".join(filter(str.isprintable, one_line(text, _PREVIEW)))
