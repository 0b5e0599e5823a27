"""What is known of one file's text. A line that may have been replaced is forgotten."""

import re
from collections.abc import Container
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from ctxd.fitting.working_set.listings import Listing
from ctxd.fitting.working_set.replacements import Replacement

# The characters at each end of a passage that tell whether another text overlaps it.
_EDGE = 200
# Each read and edit looks through all passages, so past this many the oldest are forgotten.
_MOST_PASSAGES = 100
# Replacing everywhere can multiply a passage. One that would gain more characters is forgotten.
_MOST_GROWTH = 100_000
_WORDED = re.compile(r"\w")


class Sighting(NamedTuple):
    """The read or edit that last showed a line."""

    step: int
    # The size of all that it showed. A line says less if it came with thousands.
    characters: int
    # The entry and block of the output, if it was a read.
    output: tuple[int, int] | None = None


class Passage(Struct):
    """Consecutive lines."""

    # The first one's number, or zero if the place is unknown. Edits out of sight may have moved it.
    first: int
    text: str
    # One for each line.
    sightings: list[Sighting]

    @property
    def stop(self) -> int:
        return self.first + len(self.sightings)

    def without(self, gone: Container[int]) -> list["Passage"]:
        """What is left around some lines, which are counted from zero."""
        lines, left = self.text.split("\n"), []
        for is_gone, run in groupby(range(len(lines)), gone.__contains__):
            start, *rest = run
            span = slice(start, start + 1 + len(rest))
            if not is_gone and (text := "\n".join(lines[span])).strip():
                left.append(Passage(self.first and self.first + start, text, self.sightings[span]))
        return left


class KnownText:
    def __init__(self) -> None:
        self.passages: list[Passage] = []
        # The last call that may have changed the file in a way that is not applied here.
        self.doubt = ""

    def sightings(self) -> set[Sighting]:
        return {each for passage in self.passages for each in set(passage.sightings)}

    def forget(self) -> None:
        self.passages, self.doubt = [], ""

    def forget_lines(self, listing: Listing) -> None:
        start, stop = listing.first, listing.first + listing.text.count("\n") + 1
        left = []
        for each in self.passages:
            if start and each.first and each.first < stop and start < each.stop:
                left += each.without(range(start - each.first, stop - each.first))
            elif each.text not in listing.text:
                left.append(each)
        self.passages = left

    def read(self, listing: Listing, sighting: Sighting) -> None:
        if found := self._only_place_of(listing.text):
            passage, line = found
            self._mark(passage, line, listing.text, sighting)
            passage.first = max(0, listing.first - line) if listing.first else passage.first
        else:
            self.forget_lines(listing)
            self._add(listing.first, listing.text, sighting)

    def look_at(self, text: str, sighting: Sighting) -> None:
        """Take note that the model is at work on some lines, and leave them as they are."""
        if found := self._only_place_of(text):
            self._mark(*found, text, sighting)

    def replace(self, change: Replacement, sighting: Sighting) -> None:
        if change.old and change.everywhere and any(change.old in p.text for p in self.passages):
            growth = max(0, len(change.new) - len(change.old))
            self.passages = [
                each
                for each in self.passages
                if each.text.count(change.old) * growth <= _MOST_GROWTH
            ]
            for passage in self.passages:
                self._splice(passage, change, sighting)
        elif found := self._only_place_of(change.old):
            self._splice(found[0], change, sighting)
            self._forget_any_of(change.old, found[0])
        else:
            self._forget_any_of(change.old)
            self._add(0, change.new, sighting)

    def _only_place_of(self, text: str) -> tuple[Passage, int] | None:
        having = [passage for passage in self.passages if text and text in passage.text]
        if len(having) != 1 or having[0].text.count(text) != 1:
            return None
        return having[0], having[0].text.count("\n", 0, having[0].text.find(text))

    def _splice(self, passage: Passage, change: Replacement, sighting: Sighting) -> None:
        """Replace every occurrence in the passage."""
        *befores, _ = parts = passage.text.split(change.old)
        gone, added = change.old.count("\n"), change.new.count("\n")
        old, new, line = passage.sightings, passage.sightings[:1], 0
        for before in befores:
            start = line + before.count("\n")
            new += old[line + 1 : start + 1]
            new[-1:] = [sighting] * (added + 1)
            line = start + gone
        passage.text, passage.sightings = change.new.join(parts), new + old[line + 1 :]
        for later in self.passages:
            if later.first > passage.first > 0:
                later.first = max(passage.first + 1, later.first + len(befores) * (added - gone))

    def _forget_any_of(self, old: str, found_in: Passage | None = None) -> None:
        """The replaced text may overlap a passage's end, or differ from it in white space."""
        if len(self.passages) <= bool(found_in):
            return
        replaced = set(map(str.strip, filter(_WORDED.search, old.split("\n"))))
        left = []
        for passage in self.passages:
            text = passage.text
            # Once it has been found whole, the same line deep inside another passage is a namesake.
            suspect = text[:_EDGE] + text[-_EDGE:] if found_in else text
            if passage is found_in or not any(line in suspect for line in replaced):
                left.append(passage)
            else:
                lines = text.split("\n")
                gone = {at for at, line in enumerate(lines) if line.strip() in replaced}
                left += passage.without(gone | _broken_into(lines, old.split("\n")))
        self.passages = left

    def _add(self, first: int, text: str, sighting: Sighting) -> None:
        if text.strip():
            self.passages.append(Passage(first, text, [sighting] * (text.count("\n") + 1)))
            del self.passages[:-_MOST_PASSAGES]

    @staticmethod
    def _mark(passage: Passage, line: int, text: str, sighting: Sighting) -> None:
        count = text.count("\n") + 1
        passage.sightings[line : line + count] = [sighting] * count


def _broken_into(lines: list[str], old: list[str]) -> set[int]:
    """The lines in whose middle a text may start or stop, if it runs over their passage's end."""
    first, last, reach = old[0].strip(), old[-1].strip(), min(len(old) - 1, len(lines))
    starts = (at for at in range(len(lines) - reach, len(lines)) if first and first in lines[at])
    return {*starts, *(at for at in range(reach) if last and last in lines[at])}
