"""All that one conversation can read: finds content by id, and lists it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from ctxd.conversations.loading import entry_of
from ctxd.conversations.registry import Conversations
from ctxd.conversations.snapshot import Snapshot
from ctxd.errors import NotFound
from ctxd.fitting.references import (
    Reference,
    block_reference,
    history_reference,
    message_reference,
    parse_reference,
)
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Entry, Kind
from ctxd.offload.content import Content, Held, Stored
from ctxd.offload.ids import bare_id, is_artifact_id, linked_artifacts, replying_tool
from ctxd.offload.names import ContentKind, context_tool
from ctxd.offload.transcript import block_content, result_title, title, transcript
from ctxd.store import artifacts, nodes, trees
from ctxd.store import conversations as stored
from ctxd.store.artifacts import Artifact

LIST_LIMIT = 50

Messages = list[tuple[bytes, Entry]]

_SIFTED_AT_ONCE = 32


class Item(NamedTuple):
    id: str
    kind: str
    description: str
    size: int


class _Rendered(Struct):
    """The last transcripts, since rendering a long one is slow."""

    opened: Content | None = None
    hidden: Item | None = None

    @property
    def held_bytes(self) -> int:
        return self.opened.size if self.opened else 0


class Library:
    def __init__(self, conversations: Conversations, tenant: str, id: str) -> None:
        self.conversations, self.tenant, self.id = conversations, tenant, id
        self.database = conversations.database

    def open(self, given: str) -> Content:
        id = bare_id(given)
        if is_artifact_id(id):
            return self.stored(self.artifact(id))
        with self.snapshot() as snapshot:
            if pin := _pins(snapshot).get(id):
                return pin
            # Paging must not render a long transcript again for every page.
            last = snapshot.memo(_Rendered, _Rendered)
            if not last.opened or last.opened.id != id:
                last.opened = _history_content(snapshot, id)
            return last.opened

    def artifact(self, id: str) -> Artifact:
        with self.database.reading() as connection:
            artifact = artifacts.find(connection, self.tenant, self.id, id)
        if not artifact:
            raise not_found(id)
        return artifact

    def stored(self, artifact: Artifact) -> Content:
        return Stored(self.database, artifact.id, artifact.size, artifact.blob or 0)

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        return self.conversations.open(self.tenant, self.id)

    def items(self) -> list[Item]:
        if not self._key():
            return []
        saved = [Item(*artifact[:4]) for artifact in self.artifacts()]
        with self.snapshot() as snapshot:
            return [*_hidden(snapshot), *saved, *_stubbed(snapshot)]

    def artifacts(self) -> list[Artifact]:
        key = self._key()
        with self.database.reading() as connection:
            return artifacts.listed(connection, key)

    def current_branch(self, may_match: Callable[[bytes], bool]) -> Iterator[Content]:
        """Pins, the history in order, then granted messages, then saved output, the newest first.

        Messages are left out, many at a time, if `may_match` finds nothing in their lines.
        """
        if not self._key():
            return
        granted, saved = self._granted_and_saved()
        with self.snapshot() as snapshot:
            own = list(zip(snapshot.history.ids, snapshot.history.entries, strict=True))
            pins = _pins(snapshot)
        yield from pins.values()
        messages = list(dict(chain(own, granted)).items())
        for start in range(0, len(messages), _SIFTED_AT_ONCE):
            batch = messages[start : start + _SIFTED_AT_ONCE]
            if may_match(jsonio.utf8(_text_of(b for _, e in batch for b in e.message.blocks))):
                yield from _blocks_of(batch)
        yield from saved

    def beside_history(self) -> list[Content]:
        """Saved output, the newest first, then granted messages."""
        granted, saved = self._granted_and_saved()
        return [*saved, *_blocks_of(granted)]

    def exists(self) -> bool:
        return bool(self._key())

    def _granted_and_saved(self) -> tuple[Messages, list[Content]]:
        every = self.artifacts()
        with self.snapshot() as snapshot:
            granted = [messages_of(snapshot, reference_in(a.id)) for a in every if not a.blob]
            abandoned = _abandoned(snapshot) if every else set()
        saved = [a for a in every if a.blob and (a.granted or a.id not in abandoned)]
        return list(chain(*granted)), list(map(self.stored, saved))

    def _key(self) -> int:
        with self.database.reading() as connection:
            return stored.find(connection, self.tenant, self.id) or 0


def not_found(id: str) -> NotFound:
    # What is no id may be anything, and errors quote no conversation text.
    is_id = is_artifact_id(id) or parse_reference(".".join(id.split(".")[:2]))
    problem = f"This conversation has nothing with {f'the id {id[:40]}' if is_id else 'that id'}."
    return NotFound("CONTEXT_NOT_FOUND", f"{problem} List its context to see the ids.")


def reference_in(id: str) -> Reference:
    """The message or history that an id is part of."""
    reference = parse_reference(".".join(id.split(".")[:2]))
    if not reference or (reference.is_history and reference.block is not None):
        raise not_found(id)
    return reference


def messages_of(snapshot: Snapshot, reference: Reference) -> Messages:
    history = snapshot.history
    with snapshot.database.reading() as connection:
        node = nodes.find(connection, snapshot.key, reference.node)
        if not node:
            write = history_reference if reference.is_history else message_reference
            raise not_found(write(reference.node))
        if history.has(node.position, node.id):
            span = range(0 if reference.is_history else node.position, node.position + 1)
            return [(history.ids[index], history.entries[index]) for index in span]
        found = nodes.branch(connection, snapshot.key, node.id) if reference.is_history else [node]
    return [(each.id, entry_of(each)) for each in found]


def _history_content(snapshot: Snapshot, id: str) -> Content:
    messages = messages_of(snapshot, reference_in(id))
    path = id.split(".")[1:]
    if not path:
        return Held(id, transcript(messages))
    blocks = messages[0][1].message.blocks
    for number in path:
        if not (number.isdecimal() and len(number) < 7 and int(number) < len(blocks)):
            raise not_found(id)
        block = blocks[int(number)]
        blocks = block.attachments
    return block_content(id, block)


def _pins(snapshot: Snapshot) -> dict[str, Content]:
    """A pinned message is in the history already."""
    return {pin.id: Held(pin.id, pin.text) for pin in snapshot.properties.pins if not pin.identity}


def _abandoned(snapshot: Snapshot) -> set[str]:
    """Saved output that only the messages of other branches refer to."""
    history = snapshot.history
    with snapshot.database.reading() as connection:
        others = list(set(trees.node_ids(connection, snapshot.key)).difference(history.ids))
        found = nodes.read(connection, snapshot.key, others)
        linked = {id for node in found for id in linked_artifacts(node.raw)}
    for entry in history.entries if linked else ():
        linked -= linked_artifacts(entry.raw)
    return linked


def _text_of(blocks: Iterable[Block]) -> str:
    return "\n".join(
        f"{block.text}\n{_text_of(block.attachments)}" if block.attachments else block.text
        for block in blocks
    )


def _blocks_of(messages: Messages) -> Iterator[Content]:
    for node, entry in messages:
        for position, block in enumerate(entry.message.blocks):
            yield from _searchable(block_reference(node, position), block)


def _searchable(id: str, block: Block) -> Iterator[Content]:
    """The context tools' own calls and replies would only echo a search."""
    is_call = block.kind is Kind.TOOL_CALL and context_tool(block.name)
    is_reply = block.kind is Kind.TOOL_RESULT and replying_tool(block.text)
    if block.text and not (is_call or is_reply):
        yield Held(id, jsonio.utf8(block.text))
    for number, attachment in enumerate(block.attachments):
        yield from _searchable(f"{id}.{number}", attachment)


def _hidden(snapshot: Snapshot) -> Iterator[Item]:
    if hidden := snapshot.plan.hidden:
        id = history_reference(snapshot.history.ids[hidden - 1])
        # Its size is known only by rendering it.
        last = snapshot.memo(_Rendered, _Rendered)
        if not last.hidden or last.hidden.id != id:
            about = f"The first {hidden:,} messages, as a transcript"
            size = _history_content(snapshot, id).size
            last.hidden = Item(id, ContentKind.HISTORY, about, size)
        yield last.hidden


def _stubbed(snapshot: Snapshot) -> Iterator[Item]:
    history = snapshot.history
    for index, edits in sorted(snapshot.plan.edits.items(), reverse=True):
        earlier = history.entries[history.starts[history.step_of(index)] : index]
        calls = {call.call_id: call for entry in earlier for call in entry.message.calls}
        for position, block in enumerate(history.entries[index].message.blocks):
            if position in edits:
                id = block_reference(history.ids[index], position)
                call = calls.get(block.call_id) if block.kind is Kind.TOOL_RESULT else None
                about = result_title(call) if call else jsonio.well_formed(title(block))
                yield Item(id, ContentKind.HISTORY, about, block_content(id, block).size)
