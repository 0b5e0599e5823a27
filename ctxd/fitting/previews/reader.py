"""What every kind of preview has in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

PIECE_BYTES = 2**20
GAP = "[…]"

_SAMPLED_LINES = 200


def ends(text: str, characters: int) -> str:
    """The head and the tail, since errors come last, cut at line ends where those are near."""
    if len(text) <= characters:
        return text
    head, tail = text[: characters // 2], text[len(text) - characters // 2 :]
    if (end := head.rfind("\n")) > len(head) // 2:
        head = head[:end]
    if 0 <= (start := tail.find("\n")) < len(tail) // 2:
        tail = tail[start + 1 :]
    return f"{head}\n{GAP}\n{tail}"


class Ends(NamedTuple):
    """The two ends of a text, each longer than any preview unless it is the whole text."""

    head: bytes
    tail: bytes
    size: int

    def fit_in(self, characters: int) -> bool:
        return len(self.head) == self.size and len(readable(self.head)) <= characters

    def text(self, characters: int) -> str:
        overlap = max(0, len(self.head) + len(self.tail) - self.size)
        return ends(readable(self.head + self.tail[overlap:]), characters)


class Reader(ABC):
    """One kind of text."""

    # A text inside it that makes up most of it. `show` sets this, and its preview follows.
    inner = ""

    @staticmethod
    @abstractmethod
    def recognises(start: bytes) -> bool: ...

    @abstractmethod
    def read(self, piece: bytes) -> None:
        """Pieces end with a line, unless it is very long."""

    @abstractmethod
    def show(self, both: Ends, characters: int) -> str:
        """Empty if the two ends say as much."""


def readable(data: bytes) -> str:
    return data.decode(errors="replace")


def lines_of(piece: bytes) -> list[bytes]:
    return piece.removesuffix(b"\n").split(b"\n")


def sampled_lines(start: bytes) -> list[bytes]:
    """Lines that are not blank, from all over the piece."""
    lines = start.split(b"\n")
    return [line[:300] for line in lines[:: len(lines) // _SAMPLED_LINES | 1] if line.strip()]


def clipped(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 1] + "…"


def fitting(lines: Iterable[str], characters: int) -> list[str]:
    """As many of the first lines as fit."""
    taken = []
    for line in lines:
        characters -= len(line) + 1
        if characters < 0:
            break
        taken.append(line)
    return taken


def count_of(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
