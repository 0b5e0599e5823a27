"""Watches a reply go by, streamed or whole, for its usage and for an error in it."""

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


class ReplyReader:
    """It keeps three events at most, so a stream of any length takes level memory."""

    def __init__(self, content_type: str, encoding: str) -> None:
        self._is_whole = content_type == "application/json"
        self._decoder: Decoder | None = Decoder(encoding)
        self._held = bytearray()
        self._start = self._first = self._last = self._error = b""

    def feed(self, piece: bytes) -> None:
        try:
            text = self._decoder.decode(piece) if self._decoder else b""
        except zlib.error:
            self._decoder, text = None, b""
        self._start = self._start or text[:_START_BYTES]
        if not self._is_whole and (end := text.rfind(b"\n") + 1):
            lines, self._held = bytes(self._held) + text[:end], bytearray(text[end:])
            if b"usage" in lines or b"error" in lines or b"eval_count" in lines:
                for line in lines.splitlines():
                    self._read(line)
        elif len(self._held) + len(text) > _MOST_HELD:
            self._held.clear()
        else:
            self._held += text

    def text(self) -> str:
        """The start of the body."""
        return self._start.decode(errors="replace")

    def error(self) -> str:
        """Of a stream that began with the status 200."""
        holder = _holder_in(self._error)
        found = holder.get("error") or (holder.get("type") == "error" and holder)
        return jsonio.to_text({"error": found}) if found else ""

    def ended(self) -> tuple[bytes, str]:
        """The reply as far as it tells its usage, as if it had not been streamed; and its error."""
        self._read(bytes(self._held))
        reply = _holder_in(self._last)
        if self._first is not self._last and isinstance(last := reply.get("usage"), dict):
            reply["usage"] = _merged(_holder_in(self._first).get("usage"), last)
        return jsonio.dumps(reply) if reply else b"", self.error()

    def _read(self, event: bytes) -> None:
        if _USAGE.search(event):
            self._first, self._last = self._first or event, event
        if _ERROR.search(event):
            self._error = event


def _holder_in(event: bytes) -> Json:
    """The object that has an event's usage or error."""
    value = None
    with suppress(CtxdError):
        value = jsonio.loads(event.removeprefix(b"data:") or b"{}")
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
