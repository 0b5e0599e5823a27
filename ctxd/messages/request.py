"""Splits a provider's request body into its frame and the bytes of each entry, and joins it again.

Entries stay unparsed here: a conversation has seen nearly all of them before.
"""

import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import msgspec
from cachetools import LRUCache, cached
from msgspec import Raw, Struct
from msgspec.structs import replace

from ctxd.caller import tenant_key
from ctxd.errors import FailedPrecondition, InvalidArgument, ResourceExhausted
from ctxd.limits import MAX_MESSAGES
from ctxd.messages import jsonio
from ctxd.messages.dialects import Dialect
from ctxd.messages.dialects.parts import SYSTEM_ROLE
from ctxd.messages.entries import read_entry, without_annotations
from ctxd.messages.frame import Frame
from ctxd.messages.model import Entry, Role
from ctxd.messages.recognition import WRAPPER_KEYS, recognise
from ctxd.messages.shapes import check_frame, read_known_entry
from ctxd.pacing import LARGE_BYTES, give_way, paced

_OBJECT = msgspec.json.Decoder(dict[str, Raw])
_LIST = msgspec.json.Decoder(list[Raw])

Fields = tuple[tuple[str, bytes], ...]


class Request(Struct, frozen=True):
    frame: Frame
    # Top-level fields in the host's order. The history's is a placeholder.
    fields: Fields
    # The history after the frame's leading system entries.
    history: list[bytes]
    # False where the body gives its history as one string or one object, or in a wrapper.
    is_list: bool = True
    # Whether the frame must be sent otherwise than the host wrote it.
    mended: bool = False
    # The fields of a body that holds the request in one of them, which comes last.
    wrapper: Fields = ()
    # The history as the host wrote it, if that is one string or one object.
    lone: bytes = b""
    # The fields that ctxd added, since the provider refuses the history without them.
    added: tuple[str, ...] = ()

    @property
    def dialect(self) -> Dialect:
        return self.frame.dialect

    @property
    def whole_history(self) -> list[bytes]:
        return [entry.raw for entry in self.frame.leading] + self.history

    def entries(self, start: int = 0) -> list[Entry]:
        first = len(self.frame.leading) + start
        raws = enumerate(paced(self.history[start:]), first)
        return [read_known_entry(self.dialect, raw, position) for position, raw in raws]

    def leading(self) -> list[bytes]:
        """The frame's leading entries as they are sent."""
        entries = self.frame.leading
        if self.mended and not self.dialect.is_typed:
            entries = tuple(without_annotations(self.dialect, entry) for entry in entries)
        return [jsonio.well_formed_json(entry.raw) for entry in entries]

    def body(self, history: Iterable[bytes]) -> bytes:
        """The request with another history."""
        return self.body_of([*self.leading(), *history], {})

    def body_of(self, entries: Iterable[bytes], fields: Mapping[str, bytes]) -> bytes:
        """The same from entries that include the leading ones, and with some other fields."""
        entries = list(entries)
        is_lone = self.lone and entries == self.history
        history = self.lone if is_lone else b"[%b]" % b",".join(entries)
        values = {**dict(self.fields), **fields, self.dialect.history_key: history}
        body = json_object(values)
        return (
            json_object(dict(self.wrapper) | {self.wrapper[-1][0]: body}) if self.wrapper else body
        )


def json_object(values: Mapping[str, bytes]) -> bytes:
    return b"{%b}" % b",".join(b"%b:%b" % (jsonio.dumps(key), raw) for key, raw in values.items())


class Opening(NamedTuple):
    """The first entries of a body's history, which the caller has left out of it."""

    history_key: str
    entries: Sequence[bytes]


def read_request(
    body: bytes,
    dialect: Dialect | None = None,
    model: str = "",
    *,
    appended: bool = False,
    opening: Opening | None = None,
) -> Request:
    """Entries that are `appended` to a history hold none of the frame."""
    fields = _split_object(body)
    if wrapped := next((key for key in WRAPPER_KEYS if fields.get(key, b"")[:1] == b"{"), None):
        inner = _split_object(fields.pop(wrapped))
        outer = (*fields.items(), (wrapped, b""))
        request = _read_fields(inner, dialect, model, appended, opening)
        return replace(request, is_list=False, wrapper=outer)
    return _read_fields(fields, dialect, model, appended, opening)


def _read_fields(
    fields: dict[str, bytes],
    dialect: Dialect | None,
    model: str,
    appended: bool,
    opening: Opening | None,
) -> Request:
    kept = opening.entries if opening else ()
    dialect = dialect or recognise(fields, model, kept)
    key = dialect.history_key
    if key not in fields:
        problem = f'A request in the {dialect.name} dialect needs "{key}".'
        raise InvalidArgument("MALFORMED_REQUEST", problem)
    entries, is_list = _split_history(dialect, fields[key])
    if opening and not (is_list and key == opening.history_key):
        raise cannot_continue()
    lone, fields[key] = b"" if is_list else fields[key], b"[]"
    history = [*kept, *entries]
    request = assemble(dialect, tuple(fields.items()), history, is_list=is_list, appended=appended)
    check_frame(request.frame)
    request = request if appended else completed(request, request.history)
    return replace(request, lone=lone) if lone else request


def completed(request: Request, entries: Sequence[bytes]) -> Request:
    """The request with the fields that it needs in order to have these entries."""
    missing = request.dialect.missing_fields(request.frame.fields, entries)
    if not missing:
        return request
    fields = dict(request.fields) | {key: jsonio.dumps(value) for key, value in missing.items()}
    leading = tuple(entry.raw for entry in request.frame.leading)
    framed = _framed(request.dialect, tuple(fields.items()), leading)
    return replace(
        request, frame=framed.frame, fields=framed.fields, mended=True, added=tuple(missing)
    )


def cannot_continue() -> FailedPrecondition:
    problem = "The daemon does not have the turn that this one continues. Send the whole body."
    return FailedPrecondition("CANNOT_CONTINUE", problem)


def assemble(
    dialect: Dialect,
    fields: Fields,
    history: list[bytes],
    *,
    is_list: bool = True,
    appended: bool = False,
) -> Request:
    check_length(len(history))
    leading = 0
    for raw in () if appended else history:
        if not _is_system(dialect, raw, leading):
            break
        leading += 1
    framed = _framed(dialect, fields, tuple(history[:leading]))
    return replace(framed, history=history[leading:], is_list=is_list)


def check_length(messages: int) -> None:
    if messages > MAX_MESSAGES:
        problem = f"The request has {messages:,} messages; the limit is {MAX_MESSAGES:,}."
        raise ResourceExhausted("TOO_MANY_MESSAGES", problem, limit=MAX_MESSAGES)


def _is_system(dialect: Dialect, raw: bytes, position: int) -> bool:
    if raw.startswith((b'{"role":"system"', b'{"role":"user"')):
        return raw.startswith(b'{"role":"system"')
    return bool(SYSTEM_ROLE.search(raw)) and (
        read_entry(dialect, raw, position).message.role is Role.SYSTEM
    )


def _frame_bytes(request: Request) -> int:
    fields = sum(len(raw) for _, raw in request.fields)
    return 1000 + fields + sum(len(entry.raw) for entry in request.frame.leading)


@cached(LRUCache(8 * 2**20, _frame_bytes), tenant_key, lock=threading.Lock())
def _framed(dialect: Dialect, fields: Fields, leading: tuple[bytes, ...]) -> Request:
    """A request with no history yet.

    The same bytes give the same frame object, so that what is derived from a frame can be kept.
    """
    values = {key: jsonio.loads(raw) for key, raw in fields if key != dialect.history_key}
    jsonio.check_depth(values)
    entries = tuple(read_entry(dialect, raw, position) for position, raw in enumerate(leading))
    try:
        frame = dialect.read_frame(values, entries)
    except InvalidArgument as error:
        problem = f"Not a valid {dialect.name} request: {error.message}."
        raise InvalidArgument(error.reason, problem) from None
    sent = jsonio.copied(values)
    dialect.mend_frame(sent)
    changed = {key: jsonio.dumps(value) for key, value in sent.items() if value != values[key]}
    raws = dict(fields) | changed
    mended = tuple((key, jsonio.well_formed_json(raw)) for key, raw in raws.items())
    is_annotated = any(entry.marked and b'"ctxd"' in entry.raw for entry in entries)
    is_broken = any(jsonio.well_formed_json(raw) != raw for raw in leading)
    return Request(frame, mended, [], mended=mended != fields or is_annotated or is_broken)


def _split_object(body: bytes) -> dict[str, bytes]:
    jsonio.check_values(body)
    try:
        return {key: _copied(raw) for key, raw in _OBJECT.decode(body).items()}
    except (ValueError, RecursionError):
        value = jsonio.loads(body)
    if not isinstance(value, dict):
        problem = 'A request body must be a JSON object, such as {"model": ..., "messages": [...]}.'
        raise InvalidArgument("MALFORMED_REQUEST", problem)
    jsonio.check_depth(value)
    return {key: jsonio.dumps(item) for key, item in value.items()}


def _copied(raw: Raw) -> bytes:
    give_way(len(raw))
    return bytes(raw)


def _split_history(dialect: Dialect, history: bytes) -> tuple[list[bytes], bool]:
    try:
        give_way(len(history))
        raws = _LIST.decode(history)
        return list(map(_copied if len(history) >= LARGE_BYTES else bytes, raws)), True
    except ValueError:
        value = jsonio.loads(history)
    if isinstance(value, list):
        return [jsonio.dumps(entry) for entry in value], True
    if (entry := dialect.lone_entry(value)) is not None:
        return [history if entry is value else jsonio.dumps(entry)], False
    raise InvalidArgument("MALFORMED_REQUEST", f'"{dialect.history_key}" must be a list.')
