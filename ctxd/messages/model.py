"""One model for the messages of every dialect.

The model is a reading of the host's JSON, never a replacement for it: a block points back into its
entry by `path`, and edits are made there, so fields that ctxd does not know are kept.
Its values form no cycles and are very many, so the garbage collector is told to skip them.
"""

from enum import StrEnum
from typing import Any

from msgspec import Struct

Json = dict[str, Any]
JsonPath = tuple[str | int, ...]


class Role(StrEnum):
    SYSTEM = "system"
    USER = "user"
    ASSISTANT = "assistant"
    TOOL = "tool"


class Kind(StrEnum):
    TEXT = "text"
    IMAGE = "image"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_result"
    REASONING = "reasoning"
    OPAQUE = "opaque"


class Origin(StrEnum):
    """Who wrote a block. The user role also carries what hosts inject and what tools print."""

    USER = "user"
    INJECTED = "injected"
    TOOL = "tool"
    MODEL = "model"


# Python 3.11 takes ten times as long to look up a member, and every message is asked these often.
_ASSISTANT, _USER, _CALL, _RESULT = Role.ASSISTANT, Role.USER, Kind.TOOL_CALL, Kind.TOOL_RESULT


class Media(Struct, frozen=True):
    """An image, a document or audio: inline as base64, or remote when `data` is empty."""

    media_type: str = ""
    data: str = ""
    url: str = ""
    detail: str = ""


class Block(Struct, frozen=True, gc=False):
    kind: Kind
    path: JsonPath = ()
    # What the model reads: the text, a call's arguments, a result's output, or an opaque block's
    # JSON if it is not media.
    text: str = ""
    origin: Origin = Origin.MODEL
    # The part of `text` that the user typed.
    words: str = ""
    call_id: str = ""
    name: str = ""
    is_error: bool = False
    # A signature, or encrypted reasoning.
    signature: str = ""
    media: Media | None = None
    # What a tool result holds besides text.
    attachments: tuple["Block", ...] = ()
    # Tools that this block makes available to later steps, or settings that it changes for them.
    loads: tuple[str, ...] = ()
    # Whether a later step may answer `call_id`: the provider runs the call, or it is asynchronous.
    stays_open: bool = False
    # The id of the provider's own call that this block answers, or whose code made it.
    parent_id: str = ""
    # Whether it names an item that only the provider holds, which may be a call.
    is_reference: bool = False
    # The tokens of that item, where they are known.
    held_tokens: int = 0
    # Whether a call carries the provider's id for its item, by which the provider restores it.
    has_item_id: bool = False
    # Whether it cites documents or search results by their place in the request.
    cites: bool = False
    # Left out of the entry's identity, because hosts add it for one turn.
    ephemeral: bool = False
    # Whether it is the provider's own summary, which stands for all that comes before it.
    compacts: bool = False
    # Whether the provider stops reading it once a later message in the user role exists.
    clears: bool = False
    # Whether it takes a tool off offer, which lasts only as long as it is sent.
    withdraws: bool = False
    # Whether the provider needs it back unchanged, with its signature, in every later turn.
    sealed: bool = False
    # Whether the host has stated its origin, which is otherwise inferred.
    stated: bool = False

    @property
    def closes(self) -> str:
        """The id of the call to which this block is the last answer, if it is one."""
        if self.kind is Kind.TOOL_RESULT:
            return "" if self.stays_open else self.call_id
        return self.parent_id if self.kind is Kind.OPAQUE else ""


class Message(Struct, frozen=True, gc=False):
    """Ephemeral blocks come last, so a block's index is the same with and without them."""

    role: Role
    blocks: tuple[Block, ...]
    name: str = ""

    @property
    def calls(self) -> list[Block]:
        return [block for block in self.blocks if block.kind is _CALL]

    @property
    def results(self) -> list[Block]:
        return [block for block in self.blocks if block.kind is _RESULT]

    @property
    def from_model(self) -> bool:
        return self.role is _ASSISTANT

    @property
    def from_user(self) -> bool:
        """Whether a person, and not only a host or a tool, wrote in this message."""
        return any(block.origin is Origin.USER for block in self.blocks)

    @property
    def is_injected(self) -> bool:
        return all(block.origin is Origin.INJECTED for block in self.blocks)

    @property
    def compacts(self) -> bool:
        return any(block.compacts for block in self.blocks)

    @property
    def opens_turn(self) -> bool:
        """Whether a provider sees a new user turn here, and so may drop earlier reasoning."""
        return self.role is _USER and not self.results


class Entry(Struct, frozen=True, gc=False):
    """One element of a request's history: the host's bytes, and what they say."""

    raw: bytes
    message: Message
    # A hash that leaves out key order, cache markers and ephemeral blocks.
    identity: bytes
    # Whether `raw` holds a cache marker or a `ctxd` annotation.
    marked: bool = False
    # Whether the host's entry was erased: this one stands for it, even if the host sends it again.
    redacted: bool = False
    # Whether its blocks are in the order in which they were stored, and not as they are read now.
    rearranged: bool = False
