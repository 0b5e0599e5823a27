"""Reads the vendor, line and version out of a model's name, however a host spells it."""

import re
from enum import StrEnum
from functools import lru_cache

from msgspec import Struct


class Vendor(StrEnum):
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    GOOGLE = "google"
    OTHER = "other"


class Family(Struct, frozen=True):
    vendor: Vendor
    # "opus", "sonnet", "haiku", ...; "gpt", "gpt-oss", "o"; "gemini", "gemma"; or empty.
    line: str = ""
    # A name without a version, such as "claude-opus-latest", counts as the newest.
    version: tuple[int, int] = (99, 0)


_VERSION = r"(?P<major>\d{1,2})(?!\d)(?:[.-](?P<minor>\d(?![\db])|1\d(?!\w|-\d\d\b)))?"
_CLAUDE_LINE = r"(?P<line>opus|sonnet|haiku|fable|mythos)"
_PATTERNS = [
    (vendor, re.compile(pattern))
    for vendor, pattern in (
        (Vendor.ANTHROPIC, rf"claude-{_VERSION}-{_CLAUDE_LINE}"),
        (Vendor.ANTHROPIC, rf"(?:claude-|^){_CLAUDE_LINE}(?:-{_VERSION}|\b)"),
        (Vendor.ANTHROPIC, rf"claude(?P<line>)(?:-(?:instant-)?v?{_VERSION})?"),
        (Vendor.OPENAI, r"(?P<line>gpt-oss)"),
        (Vendor.OPENAI, r"(?P<line>gpt)-(?P<major>3)\.?(?P<minor>5)"),
        (Vendor.OPENAI, rf"(?P<line>gpt)-{_VERSION}"),
        (Vendor.OPENAI, r"(?P<line>gpt)-(?:[a-z]+-)*latest"),
        (Vendor.OPENAI, r"(?:^|[/:.])(?P<line>o)(?P<major>\d)(?:$|[-:])"),
        (Vendor.OPENAI, r"(?:^|[/:.])(?P<line>codex)-"),
        (Vendor.GOOGLE, rf"(?P<line>gemini|gemma)(?:-?{_VERSION})?"),
    )
]


@lru_cache(maxsize=1024)
def family_of(model: str) -> Family:
    name = re.sub(r"[\s_]+", "-", model.strip().lower())
    for vendor, pattern in _PATTERNS:
        if match := pattern.search(name):
            found = match.groupdict()
            if not found.get("major"):
                return Family(vendor, found["line"])
            return Family(
                vendor, found["line"], (int(found["major"]), int(found.get("minor") or 0))
            )
    return Family(Vendor.OTHER)
