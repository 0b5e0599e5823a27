"""Tells a file's format from its content, and reads it. Every error names the file."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from ctxd.errors import CtxdError, InvalidArgument
from ctxd.logs import claude_code, cline, codex, requests
from ctxd.logs.model import Call, Format, Reading
from ctxd.logs.records import records_of
from ctxd.logs.text import check_size, decoded, not_text
from ctxd.messages import jsonio
from ctxd.messages.dialects import OPENAI_CHAT, Dialect
from ctxd.messages.model import Entry
from ctxd.messages.request import Request, read_request
from ctxd.messages.steps import split_steps

_JSON_NAMES = (".json", ".jsonl", ".ndjson")
_JSON_OPENING = re.compile(r'\s*+(\[\s*+)?(\{\s*+"|\[\s*+\[)')


@dataclass(frozen=True)
class Log:
    name: str
    reading: Reading
    request: Request
    # All of the file, if it is plain text.
    text: str | None = None

    @cached_property
    def entries(self) -> list[Entry]:
        """The history after its leading system messages."""
        with naming(self.name):
            return self.request.entries()

    @property
    def turns(self) -> list[tuple[int, Call]]:
        """Each call to the model, with how many of `entries` it was sent."""
        first, calls = len(self.request.frame.leading), self.reading.calls
        steps = split_steps([entry.message for entry in self.entries])
        ends = [s.stop for s in steps if s and not self.entries[s[-1]].message.from_model]
        return [(end, calls.get(first + end, Call())) for end in ends]


def read_log(name: str, data: bytes, dialect: Dialect | None = None, model: str = "") -> Log:
    """`dialect` and `model` help to read a request or its messages. A log needs neither."""
    check_size(name, len(data))
    text = decoded(name, data)
    if "\0" in text[:4]:
        raise not_text(name, data.index(0))
    is_json = name.lower().endswith(_JSON_NAMES) or _JSON_OPENING.match(text)
    with naming(name):
        reading = _read_json(name, text, dialect) if is_json else _as_message(text, dialect)
        request = read_request(reading.body, reading.dialect or dialect, model)
    return Log(name, reading, request, None if is_json else text)


def empty(name: str) -> InvalidArgument:
    return InvalidArgument("EMPTY_HISTORY", f"{name} is empty.")


@contextmanager
def naming(name: str) -> Iterator[None]:
    try:
        try:
            yield
        except RecursionError:
            raise jsonio.too_deep() from None
    except CtxdError as error:
        if error.message.startswith((f"{name} ", f"{name}: ")):
            raise
        raise type(error)(error.reason, f"{name}: {error.message}", **error.details) from None


def _as_message(text: str, dialect: Dialect | None) -> Reading:
    written = dialect or OPENAI_CHAT
    return Reading(Format.TEXT, jsonio.dumps({written.history_key: [written.user_entry(text)]}))


def _read_json(name: str, text: str, dialect: Dialect | None) -> Reading:
    values, unfinished = records_of(name, text)
    if not values:
        raise empty(name)
    listed = values[0] if len(values) == 1 and isinstance(values[0], list) else values
    objects = [value for value in listed if isinstance(value, dict)]
    agent = next((each for each in (codex, claude_code) if each.recognises(objects)), None)
    if agent and len(objects) == len(listed):
        reading: Reading = agent.read(objects)
        if reading.body.endswith((b'"messages":[]}', b'"input":[]}')):
            raise _no_messages(name)
        last = ("Left out the last line, which is not finished.",) if unfinished else ()
        return replace(reading, notes=reading.notes + last)
    if unfinished:
        raise unfinished
    if not listed:
        raise _no_messages(name)
    if len(listed) == 1 and requests.holds_request(listed[0]):
        own = text if listed is values else jsonio.to_text(listed[0])
        return requests.read_whole(listed[0], own, dialect)
    if len(objects) == len(listed) and cline.recognises(name, objects):
        return cline.read(objects)
    return requests.read_messages(name, listed, dialect)


def _no_messages(name: str) -> InvalidArgument:
    return InvalidArgument("EMPTY_HISTORY", f"{name} has no messages.")
