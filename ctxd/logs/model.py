"""A saved conversation, whatever wrote it."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct

from ctxd.limits import MAX_ID_LENGTH
from ctxd.messages.dialects import Dialect

_MOST_TOKENS = 500_000_000
_LAST_SECOND = 2**33


class Format(StrEnum):
    REQUEST = "request"
    MESSAGES = "messages"
    TEXT = "text"
    CLAUDE_CODE = "claude_code"
    CODEX = "codex"
    CLINE = "cline"


class LoggedUsage(Struct, frozen=True):
    """What the provider reported. `tokens` includes those that were read or written."""

    tokens: int
    read: int = 0
    written: int = 0
    # Of the written tokens, those kept for an hour.
    written_long: int = 0


class Call(Struct, frozen=True):
    """What a log says of one call to the model."""

    # Seconds since 1970.
    at: float | None = None
    model: str = ""
    usage: LoggedUsage | None = None


class Reading(Struct, frozen=True):
    """What the reader of one format makes of a file."""

    format: Format
    body: bytes
    dialect: Dialect | None = None
    # By the index of the entry with which the model's reply starts.
    calls: Mapping[int, Call] = {}
    # What was left out or changed, in a sentence each.
    notes: tuple[str, ...] = ()


def left_out(counts: Mapping[str, int]) -> tuple[str, ...]:
    return tuple(f"Left out {what}: {count:,}." for what, count in counts.items() if count)


SUMMARIES = "the agent's own summaries and cuts, since what they stood for is in the file"


def seconds_of(time: object) -> float | None:
    """From ISO 8601, or from milliseconds since 1970."""
    if isinstance(time, int | float):
        return time / 1000 if 0 < time < 1000 * _LAST_SECOND else None
    try:
        moment = datetime.fromisoformat(str(time))
    except ValueError:
        return None
    return seconds_of(1000 * moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def tokens_in(usage: Mapping[str, Any], *keys: str) -> Iterator[int]:
    for value in map(usage.get, keys):
        yield value if type(value) is int and 0 < value <= _MOST_TOKENS else 0


def model_named(name: str) -> str:
    return name if len(name) <= MAX_ID_LENGTH and name.isprintable() else ""
