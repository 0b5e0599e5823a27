"""Compares what a read showed the model with the file as it is now. No I/O.

Tools number lines, wrap them in remarks and cut them short. None of that is a difference.
"""

import posixpath
import re
from contextlib import suppress
from typing import NamedTuple

from msgspec import DecodeError, json

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.file_use import FileUse
from ctxd.fitting.working_set.listings import NUMBERED, Listing, listings_in

_OMISSION = re.compile(
    r"(?i)truncat|omitted|elided|clipped|more lines|lines (?:above|below)|showing (?:only )?lines"
    r"|too long|use .{0,20}offset|lines \d+-\d+ of \d+"
)
_REMARK = re.compile(
    r"\s*$|```\w*$|-{3,} .* -{3,}$|[A-Z][\w ]{1,30}:(?: |$)"
    r"|</?(?:files?|file_\w+|content|path|type|output|result|returncode|notice|stdout|warning)\b"
    r"|[\[(<.…].*\b(?i:lines?|file|output|exit|truncated)\b"
)
_NO_CONTENT = r"(?i)\b(?:unchanged|already|empty|not found|no such|not exist)\b"
_REMINDER = re.compile(r"<system-reminder>.*?</system-reminder>", re.DOTALL)
_LABELLED = re.compile(r"^L(\d{1,7}):(.*)", re.MULTILINE)
_WRAPPERS = ("content", "contents", "output", "text", "result", "stdout")
_MOST_REMARKS = 8
# Tools that stop at a round number of lines, and at a long line's start, may not say so.
_ROUND, _LONG_LINE = 50, 150


class SeenLines(NamedTuple):
    # From 1 and inclusive. A last line of zero means to the end.
    first: int
    last: int
    # The whole file as the model saw it, if it differs. Empty if the output does not tell.
    other_text: str | None = None
    # Whether it differs as an edited file does, and not as an unknown tool's layout would.
    is_edited: bool = False


def seen_lines(exchange: Exchange, use: FileUse, text: str) -> SeenLines | None:
    """`text` is the file now. None if the output is only a remark, as "unchanged" is."""
    output = _unwrapped(exchange.output.block.text if exchange.output else "", text)
    lines, asked = text.rstrip().split("\n"), SeenLines(use.first, use.last or 0)
    wanted = lines[use.first - 1 : use.last]
    if output.strip() == "\n".join(wanted).strip():
        return asked
    if not exchange.read:
        holds = _occurring(output, wanted) == len(wanted) or _OMISSION.search(output)
        return asked if holds else asked._replace(other_text="")
    found = listings_in(exchange, output)
    if not found and _is_only_a_remark(output, lines):
        return None if any(wanted) else asked
    found = found or [Listing(use.first, output)]
    runs = [(each.first, _content(each, use, lines)) for each in found]
    first, shown = runs[0]
    # Some tools count an offset from zero.
    if first > 1 and _agreeing(shown, lines[first:]) > _agreeing(shown, lines[first - 1 :]):
        first += 1
    same = _agreeing(shown, lines[first - 1 :])
    last = first + same - 1
    if all(_agreeing(run, lines[at - 1 :]) == len(run) for at, run in runs[1:]):
        if same == len(shown) and not any(lines[last : use.last]):
            return SeenLines(first, use.last or 0)
        if same == len(shown) > 0 and (runs[1:] or use.last or _stops_short(output, shown)):
            return SeenLines(first, last)
    own = set(lines)
    foreign = [line for line in shown if line not in own]
    is_abridged = any(map(_OMISSION.search, foreign))
    if is_abridged and len(foreign) <= 2 * _MOST_REMARKS:
        # The tool left out the middle, and broke the lines around the gap.
        return SeenLines(first, first + max(1, _occurring(output, lines[first - 1 : use.last])) - 1)
    is_whole = first == 1 and not (runs[1:] or use.last or _stops_short(output, shown))
    seen = [] if is_whole else lines.copy()
    for at, run in runs:
        seen += [""] * (at - 1 - len(seen))
        seen[at - 1 : at - 1 + len(run)] = run
    is_edited = 2 * len(foreign) <= len(shown)
    return SeenLines(
        runs[0][0],
        0 if is_whole else runs[-1][0] + max(1, len(runs[-1][1])) - 1,
        "" if is_abridged else "\n".join(seen) + "\n",
        is_edited and _occurring(output, wanted) < len(wanted),
    )


def _unwrapped(output: str, text: str) -> str:
    """Some tools answer in JSON. A file of JSON has its keys in its own text."""
    if output.startswith("{"):
        with suppress(DecodeError, UnicodeError, RecursionError):
            fields = json.decode(output)
            inner = (fields.get(key) for key in _WRAPPERS if f'"{key}"' not in text[:200])
            output = next((each for each in inner if isinstance(each, str)), output)
    if "<system-reminder>" not in text and output.count("<system-reminder>") <= _MOST_REMARKS:
        output = _REMINDER.sub("", output)
    return _without_labels(output.removeprefix("\ufeff").replace("\r\n", "\n"), text)


def _without_labels(output: str, text: str) -> str:
    """Numbers such as `L12:` become the usual ones, unless the file has such labels of its own."""
    if not _LABELLED.match(output) or _LABELLED.search(text):
        return output
    rows, own = [row for _, row in _LABELLED.findall(output)], set(text.split("\n"))
    has_gap = all(row[:1] in ("", " ") for row in rows) and own.isdisjoint(filter(None, rows))
    return _LABELLED.sub(lambda row: f"{row[1]}→{row[2][has_gap:]}", output)


def _is_only_a_remark(output: str, lines: list[str]) -> bool:
    """For an output of one line. A file's own line ends with a line break, or has a number."""
    if not output.strip() or re.search(_NO_CONTENT, output):
        return True
    return not (len(lines) == 1 or "\n" in output or output in lines or NUMBERED.match(output))


def _content(listing: Listing, use: FileUse, lines: list[str]) -> list[str]:
    """Without the remarks at its ends, and the numbers that a short listing still has."""
    shown, own, name = listing.text.rstrip().split("\n"), set(lines), posixpath.basename(use.path)

    def is_remark(line: str) -> bool:
        return line not in own and bool(_REMARK.match(line) or name in line)

    start = max(
        (at + 1 for at, line in enumerate(shown[:_MOST_REMARKS]) if is_remark(line)), default=0
    )
    # The heading of remarks ends at the first line that is the file's own.
    start = next((at for at in range(start) if shown[at] and not is_remark(shown[at])), start)
    shown = shown[start:]
    for _ in range(_MOST_REMARKS):
        if shown and (not shown[-1].strip() or is_remark(shown[-1])):
            shown.pop()
    rows = [NUMBERED.match(line) for line in shown]
    numbers = [int(row[1]) for row in rows if row]
    if numbers == list(range(use.first, use.first + len(shown))) and own.isdisjoint(shown):
        return "\n".join(row[3] for row in rows if row).rstrip().split("\n")
    return shown


def _agreeing(shown: list[str], lines: list[str]) -> int:
    """How many lines at the start are the same."""
    for number, line in enumerate(shown):
        own = lines[number] if number < len(lines) else ""
        if line != own and not _is_respelled(line, own, is_first=not number):
            return number
    return len(shown)


def _is_respelled(line: str, own: str, *, is_first: bool) -> bool:
    if is_first or ("\t" in own and "\t" not in line):
        line, own = " ".join(line.split()), " ".join(own.split())
    start = line[: max(_LONG_LINE, len(line) - _LONG_LINE)]
    is_cut = len(line) > _LONG_LINE and own.startswith(start) and len(own) > len(start)
    is_marked = own.startswith(line) or re.search(r"\.\.\.|…|truncat", line[-_LONG_LINE:])
    return line.rstrip() == own.rstrip() or bool(is_cut and is_marked)


def _stops_short(output: str, shown: list[str]) -> bool:
    ends = (
        *output[:1000].split("\n")[:_MOST_REMARKS],
        *output[-1000:].split("\n")[-_MOST_REMARKS:],
    )
    said = (line for line in ends if _OMISSION.search(line))
    is_round = len(shown) > 2 * _ROUND and not len(shown) % _ROUND
    return is_round or any(not any(each and each in line for each in shown) for line in said)


def _occurring(output: str, lines: list[str]) -> int:
    """How many lines at the start are in the output, in order."""
    at = 0
    for number, line in enumerate(map(str.strip, lines)):
        if (at := output.find(line, at)) < 0:
            return number
        at += len(line)
    return len(lines)
