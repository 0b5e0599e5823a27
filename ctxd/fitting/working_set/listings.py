"""Finds a file's own text in a tool's output, without line numbers and the tool's remarks."""

import re
from typing import NamedTuple

from ctxd.fitting.exchanges import Exchange

NUMBERED = re.compile(r"^ *(\d{1,7})(→|\t| ?\| ?|[:.](?: |$)|$)(.*)", re.MULTILINE)
_ASKS_FOR_NUMBERS = re.compile(r"\bnl |cat -n")
# What a tool prints before and after the text of a file that has no line numbers.
_OPENING = re.compile(r"(?:(?>[A-Z][\w ]+[:\d].*|<\w+>.*</\w+>)\n){1,6}(?:Output:|<output>)\n")
_CLOSING = re.compile(
    r"\n(?:</output>|<[^\n]*exit code[^\n]*>|\n\[[^\n]*\blines\b[^\n]*\])\s*\Z", re.IGNORECASE
)
_GAP = re.compile(
    r"(?:\.\.\.|…) ?[\[(]?(?:\d[\d,]* \w+ (?:truncated|omitted)|(?:truncated|omitted) \d[\w ,]*)"
    r"[\])]? ?(?:\.\.\.|…)\]?"
)
# A tool puts at most so many lines of its own around numbered ones.
_MOST_REMARKS = 12


class Listing(NamedTuple):
    """Consecutive lines of a file."""

    # Zero if the place is unknown.
    first: int
    text: str


def listings(exchange: Exchange) -> list[Listing]:
    """What the output shows of the one file that the call reads."""
    shown = listings_in(exchange, exchange.output.block.text) if exchange.output else []
    return [part for listing in shown for part in _around_gaps(listing)]


def _around_gaps(listing: Listing) -> list[Listing]:
    """A host that leaves out the middle of an output may break the lines on both sides."""
    if "truncated" not in listing.text and "omitted" not in listing.text:
        return [listing]
    head, *rest = _GAP.split(listing.text)
    if not rest:
        return [listing]
    parts = [Listing(listing.first, head.rstrip("\n").rpartition("\n")[0])]
    for number, text in enumerate(rest, 1):
        text = text.lstrip("\n").partition("\n")[2]
        parts.append(Listing(0, text if number == len(rest) else text.rpartition("\n")[0]))
    return [part for part in parts if part.text.strip()]


def listings_in(exchange: Exchange, output: str) -> list[Listing]:
    if not exchange.read:
        return []
    text = output.replace("\r\n", "\n")
    may_be_numbered = not exchange.command or _ASKS_FOR_NUMBERS.search(exchange.command)
    if may_be_numbered and (numbered := _numbered(text)):
        return numbered
    opening, closing = _OPENING.match(text), _CLOSING.search(text, max(0, len(text) - 300))
    text = text[opening.end() if opening else 0 : closing.start() if closing else None].rstrip()
    # One line is a remark such as "unchanged since the last read", or a file wrapped in JSON.
    return [Listing(exchange.read.first, text)] if "\n" in text else []


def _numbered(text: str) -> list[Listing]:
    rows: list[tuple[str, str, str]] = NUMBERED.findall(text)
    remarks = text.count("\n") - len(rows)
    if len(rows) < 2 or remarks > _MOST_REMARKS + len(rows) // 20:
        return []
    # A numbered list, or a table with ids, is content. Unlike code it has no blank or indented row.
    if rows[0][1] != "→" and "  " + rows[0][0] + "\t" not in text:
        has_layout = any(not line[:1].strip() for _, mark, line in rows if mark)
        if not has_layout:
            return []
    runs: list[tuple[int, list[str]]] = []
    expected = -1
    for digits, _, line in rows:
        if (number := int(digits)) != expected:
            runs.append((number, []))
        runs[-1][1].append(line)
        expected = number + 1
    if len(runs) > 1 + len(rows) // 4:
        return []
    return [Listing(first, "\n".join(lines)) for first, lines in runs]
