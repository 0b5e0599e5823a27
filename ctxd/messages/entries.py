"""Reads an entry from its bytes, and makes edited copies of it.

A host may annotate an entry or a part with `"ctxd": {"origin": ..., "ephemeral": true}`.
"""

from collections.abc import Callable, Mapping

from blake3 import blake3
from msgspec.structs import replace

from ctxd.errors import InvalidArgument
from ctxd.limits import MAX_JSON_DEPTH
from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.dialects.parts import ANNOTATION, field, locate, malformed
from ctxd.messages.model import Block, Entry, Json, Kind, Message, Origin, Role
from ctxd.messages.origin.words import is_reminder, origin_of, passed_on, relayed_words
from ctxd.pacing import LARGE_BYTES, holds_any

_HOST_ORIGINS = (Origin.USER, Origin.INJECTED, Origin.TOOL)


def digest(*pieces: bytes) -> bytes:
    return blake3(b"".join(pieces)).digest(20)


def read_entry(dialect: Dialect, raw: bytes, position: int = 0) -> Entry:
    """`position` is the entry's index in the request, for the error if it is malformed."""
    is_large = len(raw) >= LARGE_BYTES
    try:
        value = jsonio.loads(raw)
        if isinstance(value, str) and (spelled := dialect.text_entry(value)):
            return make_entry(dialect, spelled)
        if not isinstance(value, dict):
            raise malformed("a message must be an object")
        if is_large or raw.count(b"{") + raw.count(b"[") > MAX_JSON_DEPTH:
            jsonio.check_depth(value)
        # The last is a key that might be spelled with escapes.
        may_be_marked = holds_any(raw, dialect.marker_sign, b"ctxd", b"\\u00")
        message = _attributed(dialect.read(value), value if may_be_marked else None)
    except InvalidArgument as error:
        place = f"{dialect.history_key}[{position}]"
        problem = f"{place} is not a valid {dialect.name} message: {error.message.rstrip('.')}."
        raise InvalidArgument(error.reason, problem, message_index=position) from None
    if message.blocks and message.blocks[-1].ephemeral:
        dialect.remove(value, [block for block in message.blocks if block.ephemeral and block.path])
    # An annotation may have gone with its ephemeral part.
    marked = may_be_marked and (
        dialect.strip_annotations(value) | dialect.strip_cache_markers(value) or b'"ctxd"' in raw
    )
    dialect.normalise(value)
    identity = digest(jsonio.dumps(value, sort_keys=True, is_large=is_large))
    return Entry(raw, message, identity, marked)


def make_entry(dialect: Dialect, value: Json) -> Entry:
    return read_entry(dialect, jsonio.dumps(value))


def note_entry(dialect: Dialect, text: str) -> Entry:
    """A user-role message from ctxd itself."""
    return injected(make_entry(dialect, dialect.user_entry(jsonio.well_formed(text))))


def injected(entry: Entry) -> Entry:
    blocks = (replace(block, origin=Origin.INJECTED, words="") for block in entry.message.blocks)
    return replace(entry, message=Message(Role.USER, tuple(blocks)))


def changed(dialect: Dialect, entry: Entry, change: Callable[[Json], object]) -> Entry | None:
    """A copy with `change` applied to its JSON, or None if the change leaves no block."""
    value = jsonio.loads(entry.raw)
    change(value)
    result = make_entry(dialect, value) if value else None
    return result if result and result.message.blocks else None


def edited(dialect: Dialect, entry: Entry, edits: Mapping[int, str | None]) -> Entry | None:
    """A copy in which each block, by index, has new text or is removed (None)."""
    blocks = entry.message.blocks

    def apply(value: Json) -> None:
        for index, text in edits.items():
            if text is not None and index < len(blocks):
                dialect.replace(value, blocks[index], text)
        removed = (i for i, text in edits.items() if text is None and i < len(blocks))
        dialect.remove(value, [blocks[index] for index in removed])

    return changed(dialect, entry, apply)


def without_annotations(dialect: Dialect, entry: Entry) -> Entry:
    """The entry as a provider may see it. It keeps the origins that the annotations gave."""
    value = jsonio.loads(entry.raw)
    return replace(entry, raw=jsonio.dumps(value)) if dialect.strip_annotations(value) else entry


def tombstone(dialect: Dialect, entry: Entry, text: str) -> bytes:
    """The entry that takes an erased one's place."""
    return jsonio.dumps(dialect.erased(jsonio.loads(entry.raw), entry.message, text))


def without_citations(dialect: Dialect, entry: Entry) -> Entry:
    citing = [block for block in entry.message.blocks if block.cites]

    def apply(value: Json) -> None:
        for block in citing:
            dialect.uncite(value, block)

    return (changed(dialect, entry, apply) or entry) if citing else entry


def lasting(dialect: Dialect, entry: Entry) -> Entry:
    """The entry without what holds for one request only: cache markers, and ephemeral parts."""
    if not entry.marked:
        return entry

    def apply(value: Json) -> None:
        blocks = [block for block in entry.message.blocks if block.path]
        dialect.remove(value, [b for b in blocks if _annotation(value, b).get("ephemeral")])
        dialect.strip_cache_markers(value)

    result = changed(dialect, entry, apply) or entry
    return replace(result, identity=entry.identity)


def _annotation(entry: Json, block: Block) -> Json:
    part = locate(entry, block.path)
    own = field(part, ANNOTATION, dict) if isinstance(part, dict) else {}
    return own or field(entry, ANNOTATION, dict)


def _attributed(message: Message, annotated: Json | None) -> Message:
    if message.from_model:
        return message
    blocks = [
        _with_origin(block, message, _annotation(annotated, block) if annotated else {})
        for block in message.blocks
    ]
    ephemeral = [block for block in blocks if block.ephemeral]
    if len(ephemeral) == len(blocks):
        blocks = [replace(block, ephemeral=False) for block in blocks]
    elif ephemeral:
        blocks.sort(key=lambda block: block.ephemeral)
    return Message(message.role, tuple(blocks), message.name)


def _with_origin(block: Block, message: Message, annotation: Json) -> Block:
    """From the block alone. A history settles it by what came before, unless it is stated."""
    ephemeral, stated = bool(annotation.get("ephemeral")), annotation.get("origin")
    if block.kind is Kind.TOOL_RESULT:
        origin, words = Origin.TOOL, relayed_words(block.text)
    elif message.role is not Role.USER:
        origin, words = Origin.INJECTED, passed_on(block.text)
    elif block.kind is Kind.TEXT:
        origin, words = origin_of(block.text)
        is_note = stated != Origin.USER and not words and is_reminder(block.text)
        ephemeral = bool(annotation.get("ephemeral", is_note))
    else:
        origin, words = Origin.USER, ""
    if stated := stated or (ephemeral and Origin.INJECTED):
        if stated not in _HOST_ORIGINS:
            raise malformed(f'"ctxd.origin" must be one of {", ".join(_HOST_ORIGINS)}')
        origin = Origin(stated)
        words = block.text.strip() if origin is Origin.USER and not block.media else ""
    return replace(block, origin=origin, words=words, ephemeral=ephemeral, stated=bool(stated))
