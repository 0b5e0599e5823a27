"""Matching lines and passages as the model and the terminal see them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from ctxd.messages.quoting import fenced


class Found(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def line(self) -> int: ...
    @property
    def offset(self) -> int: ...
    @property
    def text(self) -> str: ...
    @property
    def before(self) -> Sequence[str]: ...
    @property
    def after(self) -> Sequence[str]: ...


class Ranked(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def offset(self) -> int: ...
    @property
    def text(self) -> str: ...
    @property
    def description(self) -> str: ...


def passage_lines(passages: Iterable[Ranked]) -> Iterator[str]:
    for each in passages:
        about = f", {each.description}" * bool(each.description)
        yield f"context:{each.id} at offset {each.offset}{about}:"
        yield fenced(each.text.removesuffix("\n"))


def match_lines(matches: Iterable[Found], *, with_ids: bool) -> Iterator[str]:
    """As grep prints them: each line once, with ":" after a match's number and "-" after others."""
    shown: dict[str, dict[int, str]] = {}
    for match in matches:
        lines = shown.setdefault(match.id, {})
        around = [*match.before, match.text, *match.after]
        for number, text in enumerate(around, match.line - len(match.before)):
            lines.setdefault(number, f"{number}-{text}")
        lines[match.line] = f"{match.line}@{match.offset}:{match.text}"
    for id, lines in shown.items():
        yield from [f"context:{id}"] * with_ids
        yield from (lines[number] for number in sorted(lines))
