"""Follows the reads and edits of a history, file by file."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence, Set
from itertools import chain
from typing import NamedTuple

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.file_use import Access, FileUse
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.working_set.known_text import KnownText, Sighting
from ctxd.fitting.working_set.listings import Listing, listings
from ctxd.fitting.working_set.replacements import replacements, written
from ctxd.messages.quoting import one_line

# Each command that may change any file is checked against all files, so only the work since the
# newest few is followed.
_MOST_SWEEPS = 200


class Touch(NamedTuple):
    """One call's use of one file."""

    step: int
    exchange: Exchange
    use: FileUse

    @property
    def call_id(self) -> str | None:
        return self.exchange.call.block.call_id if self.exchange.call else None


class FileInPlay:
    def __init__(self, path: str) -> None:
        self.path = path
        self.name = posixpath.basename(path)
        self.touches: list[Touch] = []
        # The same, and the commands that may have changed it among other files.
        self.events: list[Touch] = []
        self.known = KnownText()
        # The outputs whose text `known` has taken in, by entry and block.
        self.reads: dict[tuple[int, int], Touch] = {}

    def follow(self, before: int, outdated: Set[str]) -> None:
        """Work out the text as it stood before a step, less what later steps show again."""
        for touch in self.events:
            exchange = touch.exchange
            if exchange.denied or (exchange.call and not exchange.output):
                continue
            if exchange.failed:
                # A command may have changed the file before another part of it failed.
                is_unsure = exchange.command and not exchange.only_files
                if is_unsure and touch.use.access is not Access.READ and touch.step < before:
                    self._doubt(exchange)
            elif touch.step >= before:
                self._anticipate(touch)
            elif touch.use.access is Access.READ:
                self._read(touch)
            else:
                self._change(touch)
            if touch.call_id in outdated:
                self.known.forget()

    def current_reads(self) -> set[tuple[int, int]]:
        """The outputs that still show some of its lines, and are the last to do so."""
        return {each.output for each in self.known.sightings() if each.output}

    def _read(self, touch: Touch) -> None:
        output, shown = touch.exchange.output, listings(touch.exchange)
        if not (output and shown):
            return
        place = output.index, output.position
        self.reads[place] = touch
        if _is_whole(touch.use, shown):
            self.known.forget()
        for listing in shown:
            self.known.read(listing, Sighting(touch.step, len(output.block.text), place))

    def _change(self, touch: Touch) -> None:
        exchange, path = touch.exchange, touch.use.path
        if touch.use.access is Access.WRITE or touch.use.removed:
            self.known.forget()
            if text := touch.use.access is Access.WRITE and written(exchange, path):
                self.known.read(Listing(1, text), Sighting(touch.step, len(text)))
        elif changes := replacements(exchange, path):
            for change in changes:
                self.known.replace(change, Sighting(touch.step, len(change.new)))
        else:
            self._doubt(exchange)

    def _doubt(self, exchange: Exchange) -> None:
        self.known.doubt = one_line(exchange.command or exchange.tool, 120)

    def _anticipate(self, touch: Touch) -> None:
        if touch.use.access is Access.EDIT:
            for change in replacements(touch.exchange, touch.use.path):
                self.known.look_at(change.old, Sighting(touch.step, len(change.old)))
            return
        shown = listings(touch.exchange)
        if touch.use.access is Access.WRITE or _is_whole(touch.use, shown):
            self.known.forget()
        for listing in shown:
            self.known.forget_lines(listing)


def files_in_play(reader: StepReader, steps: Sequence[int]) -> list[FileInPlay]:
    """The files that some steps touch. The steps must be in order."""
    exchanges = [(step, exchange) for step in steps for exchange in reader.exchanges(step)]
    sweeping = [at for at, (_, exchange) in enumerate(exchanges) if exchange.sweeps]
    start = sweeping[-_MOST_SWEEPS] if len(sweeping) > _MOST_SWEEPS else 0
    by_name: defaultdict[tuple[str, str], _Namesakes] = defaultdict(_Namesakes)
    for step, exchange in exchanges[start:]:
        if exchange.sweeps:
            for swept in chain.from_iterable(each.files for each in by_name.values()):
                if exchange.may_sweep(swept.path):
                    swept.events.append(Touch(step, exchange, FileUse(Access.EDIT, swept.path)))
        for use in exchange.files:
            file = by_name[posixpath.basename(use.path), repr(origin_of(exchange))].at(use.path)
            file.touches.append(Touch(step, exchange, use))
            file.events.append(file.touches[-1])
    return [file for namesakes in by_name.values() for file in namesakes.files]


def origin_of(exchange: Exchange) -> list[object]:
    """Tools for remote repositories read the same path in different places."""
    return [exchange.arguments.get(key) for key in ("owner", "repo", "ref", "branch")]


class _Namesakes:
    def __init__(self) -> None:
        self.files: list[FileInPlay] = []
        self._absolute: dict[str, FileInPlay] = {}
        self._relative: dict[str, FileInPlay] = {}

    def at(self, path: str) -> FileInPlay:
        """A relative path is the one absolute path that ends with it."""
        is_absolute = posixpath.isabs(path)
        own = self._absolute if is_absolute else self._relative
        if path in own:
            return own[path]
        if is_absolute:
            same = [each for each in self._relative if path.endswith(f"/{each}")]
            if len(same) == 1:
                own[path] = self._relative.pop(same[0])
                own[path].path = path
                return own[path]
        elif len(same := [each for each in self._absolute if each.endswith(f"/{path}")]) == 1:
            return self._absolute[same[0]]
        own[path] = FileInPlay(path)
        self.files.append(own[path])
        return own[path]


def _is_whole(use: FileUse, shown: list[Listing]) -> bool:
    return bool(shown) and use.first == shown[0].first == 1 and use.last is None
