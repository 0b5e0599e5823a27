"""Divides known text into excerpts, and writes the chosen ones as one message."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from ctxd.fitting.working_set.files import FileInPlay
from ctxd.fitting.working_set.known_text import Passage, Sighting
from ctxd.messages.quoting import fenced, one_line

HEADING = (
    "[Files in use] This is automatic, not a message from the user. The text below is quoted from"
    " your earlier reads, with your edits up to this point applied. Line numbers are approximate."
    " Read a file again for lines that are not here, or if anything else may have changed it."
)
# An excerpt ends at the first blank line after so many lines, or else at twice as many.
_LINES = 16


class Excerpt(Struct, frozen=True):
    file: FileInPlay
    passage: Passage
    # Lines of the passage, from zero.
    start: int
    stop: int
    text: str

    @property
    def sightings(self) -> set[Sighting]:
        return set(self.passage.sightings[self.start : self.stop])


class Copy(Struct, frozen=True):
    file: FileInPlay
    # In the order that `excerpts` gave.
    excerpts: list[Excerpt]
    # The foremost names in the lines that are left out, so that the model can search for them.
    outline: list[str]


def excerpts(file: FileInPlay) -> Iterator[Excerpt]:
    """In the file's order. Those from unknown places come last."""
    for passage in sorted(file.known.passages, key=lambda each: (not each.first, each.first)):
        lines, start = passage.text.split("\n"), 0
        while start < len(lines):
            try:
                stop = lines.index("", start + _LINES, start + 2 * _LINES) + 1
            except ValueError:
                stop = min(start + 2 * _LINES, len(lines))
            yield Excerpt(file, passage, start, stop, "\n".join(lines[start:stop]))
            start = stop


def write_copies(copies: list[Copy]) -> str:
    return "\n\n".join([HEADING, *map(_section, copies)]) if copies else ""


def _section(copy: Copy) -> str:
    lines = [f"## {one_line(copy.file.path, 300)}"]
    if doubt := copy.file.known.doubt.replace("`", "'"):
        lines.append(f"Some of this may be out of date: `{doubt}` is not applied.")
    for run in _runs(copy.excerpts):
        first = run[0].passage.first
        place = f"Lines {first + run[0].start}-{first + run[-1].stop - 1}" if first else "Part"
        lines += [f"{place}:", fenced("\n".join(excerpt.text for excerpt in run))]
    if copy.outline:
        lines.append(f"Lines left out here name: {' '.join(copy.outline)}")
    return "\n".join(lines)


def _runs(chosen: Iterable[Excerpt]) -> list[list[Excerpt]]:
    runs: list[list[Excerpt]] = []
    for excerpt in chosen:
        last = runs[-1][-1] if runs else None
        if last and last.passage is excerpt.passage and last.stop == excerpt.start:
            runs[-1].append(excerpt)
        else:
            runs.append([excerpt])
    return runs
