"""A conversation's messages, as the calls that list them reply."""

from collections.abc import Iterable, Iterator

from ctxd.contract import enum_value
from ctxd.conversations.inspection import Inspected
from ctxd.conversations.snapshot import Snapshot
from ctxd.messages import jsonio
from ctxd.messages.model import Origin
from ctxd.rpc import typed
from ctxd.v1 import conversation_pb2 as pb
from ctxd.v1 import message_pb2, report_pb2

_MAX_PAGE_BYTES = 16 * 2**20


def history_page(
    snapshot: Snapshot, listed: Iterable[Inspected], characters: int
) -> Iterator[pb.HistoryMessage]:
    """As many as one reply holds, and at least one."""
    size = 0
    for number, each in enumerate(listed):
        message = history_message(each, characters, snapshot.history.dialect.is_typed)
        size += message.ByteSize()
        if number and size > _MAX_PAGE_BYTES:
            return
        yield message


def history_message(each: Inspected, characters: int, is_typed: bool) -> pb.HistoryMessage:
    message = pb.HistoryMessage(
        id=each.id,
        key=each.key,
        quoted=each.quoted,
        index=each.index,
        role=enum_value(message_pb2.Role, each.entry.message.role),
        standing=enum_value(pb.Standing, each.standing),
        tokens=each.tokens,
        tokens_in_window=each.tokens_in_window,
    )
    for position, block in enumerate(each.entry.message.blocks):
        loss, is_models = each.losses.get(position), block.origin is Origin.MODEL
        message.blocks.add(
            kind=enum_value(pb.BlockKind, block.kind),
            text=jsonio.well_formed(block.text[: characters or None]),
            clipped=0 < characters < len(block.text),
            name=jsonio.well_formed(block.name),
            origin=enum_value(message_pb2.Origin, "unspecified" if is_models else block.origin),
            change=enum_value(report_pb2.ChangeKind, loss or "unspecified"),
            length=len(block.text),
        )
    if not characters and is_typed:
        message.message.MergeFromString(typed.message_bytes(each.entry.raw))
    elif not characters:
        message.entry = each.entry.raw
    return message
