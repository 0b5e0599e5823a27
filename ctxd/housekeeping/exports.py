"""A conversation as the files of a folder, and the writing of them."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct, field, json
from msgspec.structs import replace

from ctxd.conversations.state import Chain, Properties
from ctxd.conversations.stored_plans import with_texts_of
from ctxd.fitting.plan import Plan
from ctxd.fitting.references import message_reference
from ctxd.messages import jsonio
from ctxd.messages.entries import digest
from ctxd.messages.layout import Layout
from ctxd.offload.library import Library
from ctxd.offload.names import (
    FOLDERS,
    MANIFEST,
    MESSAGES,
    PIECE_BYTES,
    STATE,
    TRANSCRIPT,
    ContentKind,
)
from ctxd.offload.transcript import transcript
from ctxd.store import nodes, trees
from ctxd.store.artifacts import Artifact
from ctxd.store.nodes import Node

_Count = Annotated[int, Meta(ge=0, lt=2**31)]
_NODES_AT_ONCE = 200
# Outside its strings, where they are escaped, JSON's line ends are only spacing.
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


class Listed(Struct, frozen=True, omit_defaults=True):
    id: str
    kind: ContentKind
    description: str
    size: _Count
    saved: float
    granted: bool = False
    # Empty for granted messages, which are among the others.
    path: str = ""


class Manifest(Struct, frozen=True):
    format: Literal["ctxd/1", "ctxd/2"]
    conversation: str
    # The node of the current branch's last message, in hexadecimal.
    head: str
    items: list[Listed]


class Line(Struct, frozen=True, kw_only=True):
    """A message on any branch."""

    # As the context tools and redaction name it.
    id: str
    node: str
    parent: str
    position: _Count
    dialect: str
    # The first format has none of these three.
    identity: str = ""
    layout: Layout = ()
    checksum: str = ""
    message: Raw


class ExportedState(Struct, frozen=True):
    plan: Plan
    properties: Properties = field(name="attachments")


def exported(library: Library) -> Iterator[tuple[str, bytes]]:
    """Paths with pieces of their files. It holds no lock or transaction between two."""
    with library.snapshot() as snapshot:
        key, head = snapshot.key, snapshot.history.head
        branch = list(zip(snapshot.history.ids, snapshot.history.entries, strict=True))
        # What was learned names turns, which an import does not have.
        properties = replace(snapshot.properties, learned={}, chain=Chain())
        state = ExportedState(with_texts_of(properties.pins, snapshot.plan), properties)
        with library.database.reading() as connection:
            ids = trees.node_ids(connection, key)
        saved = library.artifacts()
    for artifact in saved:
        if artifact.blob:
            for _, piece in library.stored(artifact).pieces():
                yield _path(artifact), piece
    for start in range(0, len(ids) or 1, _NODES_AT_ONCE):
        with library.database.reading() as connection:
            found = list(nodes.read(connection, key, ids[start : start + _NODES_AT_ONCE]))
        yield from _pieces(MESSAGES, json.Encoder().encode_lines(map(_line, found)))
    yield from _pieces(TRANSCRIPT, transcript(branch))
    yield from _pieces(STATE, json.encode(state))
    items = [
        Listed(a.id, ContentKind(a.kind), a.description, a.size, a.saved, a.granted, _path(a))
        for a in saved
    ]
    manifest = Manifest("ctxd/2", library.id, head.hex(), items)
    yield from _pieces(MANIFEST, json.format(json.encode(manifest)) + b"\n")


def checksum_of(node: Node) -> str:
    """Of all that a line says, however its JSON is spaced."""
    values = [node.id.hex(), node.parent.hex(), node.identity.hex(), node.layout]
    return digest(jsonio.dumps([*values, jsonio.loads(node.raw)], sort_keys=True)).hex()


def _line(node: Node) -> Line:
    return Line(
        id=message_reference(node.id),
        node=node.id.hex(),
        parent=node.parent.hex(),
        position=node.position,
        dialect=node.dialect,
        identity=node.identity.hex(),
        layout=node.layout,
        checksum=checksum_of(node),
        message=Raw(node.raw.translate(_ONE_LINE)),
    )


def _path(artifact: Artifact) -> str:
    return f"{FOLDERS[ContentKind(artifact.kind)]}/{artifact.id}.txt" if artifact.blob else ""


def _pieces(path: str, data: bytes) -> Iterator[tuple[str, bytes]]:
    for start in range(0, len(data) or 1, PIECE_BYTES):
        yield path, data[start : start + PIECE_BYTES]
