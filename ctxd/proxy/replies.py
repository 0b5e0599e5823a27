"""Watches a reply go by, streamed or whole, for its usage and for an error in it."""

import codecs
import re
import zlib
from contextlib import suppress

from ctxd.errors import CtxdError
from ctxd.messages import jsonio
from ctxd.messages.model import Json
from ctxd.proxy.encodings import Decoder

# Of one event, or of a reply that is not streamed. A longer one is passed on unread.
_MOST_HELD = 16 * 2**20
_START_BYTES = 16 * 2**10
# Quotes inside JSON strings are escaped, so these match structure only.
_USAGE = re.compile(rb'"(?:usage|usageMetadata)"\s*:\s*\{|"prompt_eval_count"\s*:')
_ERROR = re.compile(rb'"error"\s*:\s*["{]|"type"\s*:\s*"error"')

_DATA = re.compile(rb"^data:(.*)", re.MULTILINE)
_JSON_LINES = ("application/x-ndjson", "application/jsonl")
# Byte by byte, since a piece may end anywhere. Gateways send spaces to keep a connection alive.
_BEFORE_THE_START = codecs.BOM_UTF8 + b" \t\r\n"


class ReplyReader:
    """It keeps three events at most, so a stream of any length takes level memory.

    An event is one of an event stream, a line of NDJSON, or a whole JSON body.
    """

    def __init__(self, content_type: str, encoding: str) -> None:
        self._decoder: Decoder | None = Decoder(encoding)
        # What ends an event. None: the body is one.
        self._end: bytes | None = b"\n" if content_type in _JSON_LINES else b"\n\n"
        self._has_begun = self._after_cr = False
        self._held = bytearray()
        self._start = self._first = self._last = self._error = b""

    def feed(self, piece: bytes) -> None:
        try:
            text = self._decoder.decode(piece) if self._decoder else b""
        except zlib.error:
            self._decoder, text = None, b""
        self._start = self._start or text[:_START_BYTES]
        if not self._has_begun:
            # SDKs go by what they asked for, so servers get away with any content type.
            text = text.lstrip(_BEFORE_THE_START)
            self._has_begun = bool(text)
            if self._end == b"\n\n" and text.startswith((b"{", b"[")):
                self._end = None
        if self._end and text:
            self._split(self._with_plain_line_ends(text), self._end)
        else:
            self._held += text
        if len(self._held) > _MOST_HELD:
            self._held.clear()

    def text(self) -> str:
        """The start of the body."""
        return self._start.decode(errors="replace")

    def error(self) -> str:
        """Of a stream that began with the status 200."""
        # The caller's first piece may end just short of the end of an event.
        unended = _ERROR.search(self._held) and _holder_in(bytes(self._held))
        holder = unended or _holder_in(self._error)
        found = holder.get("error") or (holder.get("type") == "error" and holder)
        return jsonio.to_text({"error": found}) if found else ""

    def ended(self) -> tuple[bytes, str]:
        """The reply as far as it tells its usage, as if it had not been streamed; and its error."""
        rest = bytes(self._held)
        # What is no one JSON value may be NDJSON under another content type.
        for event in [rest] if self._end or _holder_in(rest) else rest.splitlines():
            self._read(event)
        reply = _holder_in(self._last)
        if self._first is not self._last and isinstance(last := reply.get("usage"), dict):
            reply["usage"] = _merged(_holder_in(self._first).get("usage"), last)
        return jsonio.dumps(reply) if reply else b"", self.error()

    def _with_plain_line_ends(self, text: bytes) -> bytes:
        """A line ends with CR, LF or both, and a piece may end between the two."""
        rest = text.removeprefix(b"\n") if self._after_cr else text
        self._after_cr = text.endswith(b"\r")
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _split(self, text: bytes, end: bytes) -> None:
        searched = max(0, len(self._held) - 1)
        self._held += text
        if (stop := self._held.rfind(end, searched)) >= 0:
            events = bytes(self._held[:stop])
            del self._held[: stop + len(end)]
            if b"usage" in events or b"error" in events or b"eval_count" in events:
                for event in events.split(end):
                    self._read(event)

    def _read(self, event: bytes) -> None:
        if _USAGE.search(event):
            self._first, self._last = self._first or event, event
        if _ERROR.search(event):
            self._error = event


def _holder_in(event: bytes) -> Json:
    """The object that has an event's usage or error."""
    value = None
    with suppress(CtxdError):
        value = jsonio.loads(b"\n".join(_DATA.findall(event)) or event or b"{}")
    # Without `alt=sse`, Gemini streams one JSON list.
    value = value[-1] if isinstance(value, list) and value else value
    if not isinstance(value, dict):
        return {}
    inner = value.get("message" if value.get("type") == "message_start" else "response")
    return inner if isinstance(inner, dict) else value


def _merged(first: object, last: Json) -> Json:
    """Claude's last event may leave out counts. Other servers' first has only an estimate."""
    if not isinstance(first, dict):
        return last
    return first | {name: count for name, count in last.items() if count is not None}
