"""JSON as hosts write it: lone surrogates, NUL and huge integers survive a round trip.

msgspec is several times faster than the standard library but refuses lone surrogates, which
JavaScript hosts produce whenever they cut a string inside an emoji.
"""

import json
import re
from base64 import b64encode
from typing import Any

import msgspec

from ctxd.errors import InvalidArgument
from ctxd.limits import MAX_JSON_DEPTH, MAX_VALUES
from ctxd.messages import large_json
from ctxd.pacing import holds_any

_STEP = 1 << 18
# An escaped backslash, a surrogate pair, and half of one: escaped, or as bytes.
_SURROGATES = re.compile(
    rb"\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..|(\\u[dD][89a-fA-F]..|\xed[\xa0-\xbf].)", re.DOTALL
)
# Models put line breaks into strings.
_LENIENT = json.JSONDecoder(strict=False)


def loads(data: bytes | str) -> Any:
    check_values(data)
    try:
        try:
            return (
                large_json.decoded(data) if isinstance(data, bytes) else msgspec.json.decode(data)
            )
        except ValueError:
            return json.loads(data, parse_constant=refuse_constant)
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise InvalidArgument("MALFORMED_JSON", f"Not valid JSON: {error}.") from None


def parsed(text: str) -> Any:
    """The value of text that may or may not be JSON, or None."""
    try:
        return loads(text)
    except InvalidArgument:
        return None


def parsed_from(text: str, start: int) -> tuple[Any, int]:
    """The value that begins at `start` and where it ends, or None and `start`."""
    try:
        value, length = _LENIENT.raw_decode(text[start : start + _STEP])
    except (ValueError, RecursionError):
        return None, start
    return value, start + length


def refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def dumps(value: Any, *, sort_keys: bool = False, is_large: bool = False) -> bytes:
    try:
        ready = large_json.with_strings_encoded(value) if is_large else value
        return msgspec.json.encode(ready, enc_hook=_plain, order="sorted" if sort_keys else None)
    except UnicodeEncodeError:
        text = json.dumps(value, default=_plain, separators=(",", ":"), sort_keys=sort_keys)
        return text.encode()


def copied(value: Any) -> Any:
    """A deep copy as plain values. It shares the strings, so it is small and quick to compare."""
    return msgspec.to_builtins(value, enc_hook=_plain, builtin_types=(bytes,))


def _plain(value: Any) -> Any:
    """Hosts put the reply objects of providers' SDKs straight into their histories."""
    if isinstance(value, bytes | bytearray):
        return b64encode(value).decode()
    if not hasattr(value, "model_dump"):
        raise TypeError(f"it holds a {type(value).__name__}")
    # What `parse()` adds to a reply, and the SDK leaves out of a request.
    own = getattr(value, "__api_exclude__", None)
    try:
        return value.model_dump(mode="json", exclude_none=True, by_alias=True, exclude=own)
    except ValueError:
        raise TypeError(f"its {type(value).__name__} holds a function or a class") from None


def to_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else dumps(value).decode()


def utf8(text: str) -> bytes:
    """The bytes of any string. `from_utf8` gives the string back, lone surrogates included."""
    return text.encode("utf-8", "surrogatepass")


def utf8_length(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(len(utf8(text[at : at + _STEP])) for at in range(0, len(text), _STEP))


def from_utf8(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def well_formed(text: str) -> str:
    """The text with each lone surrogate as U+FFFD, for protobuf, databases and tokenizers."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def well_formed_json(raw: bytes) -> bytes:
    """JSON with each lone surrogate as U+FFFD, for providers, which refuse half a character."""
    if not holds_any(raw, b"\\ud", b"\\uD", b"\xed"):
        return raw
    return _SURROGATES.sub(lambda found: b"\\ufffd" if found[1] else found[0], raw)


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise too_deep()


def check_values(data: bytes | str) -> None:
    """Counts the commas and opening brackets outside strings, without parsing."""
    if len(data) <= MAX_VALUES:
        return
    count, in_string, carried = 0, 0, b""
    for start in range(0, len(data), _STEP):
        piece = data[start : start + _STEP]
        piece = carried + (utf8(piece) if isinstance(piece, str) else piece)
        piece = piece.replace(b"\\\\", b"")
        carried = b"\\" * piece.endswith(b"\\")
        parts = piece.replace(b'\\"', b"").split(b'"')
        count += sum(map(b"".join(parts[in_string::2]).count, b",[{"))
        in_string = (in_string + len(parts) - 1) % 2
        if count > MAX_VALUES:
            raise too_many_values()


def too_many_values() -> InvalidArgument:
    problem = f"The request has more than {MAX_VALUES:,} values. Send fewer."
    return InvalidArgument("TOO_MANY_VALUES", problem, limit=MAX_VALUES)


def too_deep() -> InvalidArgument:
    return InvalidArgument(
        "TOO_DEEP", f"The JSON is nested more than {MAX_JSON_DEPTH} levels deep. Flatten it."
    )
