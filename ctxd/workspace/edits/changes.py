"""Turns changes, as editors send them, into replacements of whole lines."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ctxd.errors import FailedPrecondition, InvalidArgument, ResourceExhausted
from ctxd.workspace.text import hunks, lines_of

MAX_DOCUMENT_CHARACTERS = 4 * 2**20
MAX_CHANGES = 10_000
# Each change makes a copy of its lines, and a minified file is one line.
_MAX_TOUCHED_CHARACTERS = 8 * MAX_DOCUMENT_CHARACTERS
# Changes this close are one edit.
NEARBY_LINES = 8
# A change may complete a secret, or lie inside one. So many characters on each side are looked at.
_SECRET_REACH = 500

# Gives a text with masks in the place of its secrets.
Masker = Callable[[str], str]


class Position(NamedTuple):
    line: int
    # In UTF-16 code units.
    character: int


class Change(NamedTuple):
    text: str
    # With no range, the text is the whole document.
    range: tuple[Position, Position] | None = None


class Splice(NamedTuple):
    line: int
    removed: int
    lines: list[str]


def check_size(characters: int) -> None:
    if characters > MAX_DOCUMENT_CHARACTERS:
        problem = (
            f"Edit history takes {MAX_DOCUMENT_CHARACTERS:,} characters a file. Skip this one."
        )
        raise ResourceExhausted("DOCUMENT_TOO_LARGE", problem, limit=MAX_DOCUMENT_CHARACTERS)


def splices_of(lines: list[str], changes: Sequence[Change], masked: Masker) -> list[Splice]:
    """Each change applies to the result of the one before. `lines` stays as it is."""
    if len(changes) > MAX_CHANGES:
        problem = f"A call takes {MAX_CHANGES:,} changes. Send the whole text instead."
        raise ResourceExhausted("TOO_MANY_CHANGES", problem, limit=MAX_CHANGES)
    if len(changes) == 1:
        return _splices(lines, changes[0], masked)
    lines, found, touched = list(lines), [], 0
    for change in changes:
        for splice in _splices(lines, change, masked):
            lines[splice.line : splice.line + splice.removed] = splice.lines
            found.append(splice)
            touched += sum(map(len, splice.lines))
        if touched > _MAX_TOUCHED_CHARACTERS:
            problem = "There are too many changes to very long lines. Send the whole text instead."
            raise ResourceExhausted("TOO_MANY_CHANGES", problem)
    return found


def _splices(lines: list[str], change: Change, masked: Masker) -> list[Splice]:
    if not change.range:
        first, old, text = 0, lines, masked(change.text)
    else:
        start, end = change.range
        if start > end or min(*start, *end) < 0:
            problem = "A range may not be negative, or end before it starts."
            raise InvalidArgument("INVALID_RANGE", problem)
        if start.line > len(lines):
            problem = "The change starts past the end of the file. Send it again with `before`."
            raise FailedPrecondition("DOCUMENT_OUT_OF_STEP", problem)
        (first, head, _), (last, _, tail) = _divide(lines, start), _divide(lines, end)
        old = lines[first : last + 1]
        above, below = lines[max(0, first - 1) : first], lines[last + 1 : last + 2]
        text = _masked_between([*above, head], change.text, [tail, *below], masked)
    new = lines_of(text)
    return [
        Splice(first + hunk.new_start, hunk.end - hunk.start, new[hunk.new_start : hunk.new_end])
        for hunk in hunks(old, new, NEARBY_LINES)
    ]


def _masked_between(before: list[str], text: str, after: list[str], masked: Masker) -> str:
    """The lines that a text makes with the last of `before` and the first of `after`."""
    lead, trail = "\n".join(before), "\n".join(after)
    near = masked(lead[-_SECRET_REACH:] + text + trail[:_SECRET_REACH])
    whole = lead[:-_SECRET_REACH] + near + trail[_SECRET_REACH:]
    return whole[len(lead) - len(before[-1]) : len(lead) + len(text) + len(after[0])]


def _divide(lines: list[str], position: Position) -> tuple[int, str, str]:
    """A line's number, and its text on each side. Past an end means at that end, as in LSP."""
    if position.line >= len(lines):
        return len(lines) - 1, lines[-1], ""
    units, cut = lines[position.line].encode("utf-16-le"), 2 * position.character
    head, tail = (half.decode("utf-16-le", "replace") for half in (units[:cut], units[cut:]))
    return position.line, head, tail
