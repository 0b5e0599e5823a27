"""A file's bytes as text, and what is wrong with them."""

import json
import unicodedata

from ctxd.errors import InvalidArgument, ResourceExhausted
from ctxd.limits import MAX_REQUEST_BYTES

# Unicode's categories for spaces, invisible marks and curly quotes.
_LOOKS_PLAIN = ("Zs", "Cf", "Pi", "Pf")


def check_size(name: str, size: int) -> None:
    if size > MAX_REQUEST_BYTES:
        problem = f"{name} is over the limit of {MAX_REQUEST_BYTES >> 20} MiB."
        raise ResourceExhausted("REQUEST_TOO_LARGE", problem, limit=MAX_REQUEST_BYTES)


def decoded(name: str, data: bytes, errors: str = "strict") -> str:
    """UTF-8, or what a byte-order mark says."""
    try:
        return data.decode(json.detect_encoding(data) if data[:1] > b"\x7f" else "utf-8", errors)
    except UnicodeDecodeError as error:
        raise not_text(name, error.start) from None


def pasting_mistake(text: str, at: int) -> str:
    """Advice, if a parser stopped at something that comes with text from a page or a chat."""
    if text.startswith("```", at):
        return "remove the Markdown fence"
    character = text[at : at + 1]
    if not character.isascii() and unicodedata.category(character) in _LOOKS_PLAIN:
        return f"retype or remove the {unicodedata.name(character).lower()}"
    return ""


def not_text(name: str, byte: int) -> InvalidArgument:
    return InvalidArgument(
        "NOT_TEXT", f"{name} is not UTF-8 text at byte {byte}. Save it as UTF-8."
    )
