"""Quotes what a file's reads and edits have shown of it, and the window no longer does."""

import posixpath
from collections.abc import Iterator

from ctxd.fitting.file_use import Access
from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan, Source
from ctxd.fitting.recalling import Quote
from ctxd.fitting.step_reader import StepReader
from ctxd.fitting.sweeps import covers
from ctxd.fitting.working_set.copies import Excerpt, excerpts
from ctxd.fitting.working_set.files import FileInPlay, files_in_play
from ctxd.fitting.working_set.known_text import Sighting
from ctxd.messages import jsonio
from ctxd.messages.quoting import one_line

# A file that was last read before this many steps is better read again.
_STEPS_BACK = 300
# Work on a file mostly moves down it.
_UPWARD = 3
# Retries and dry runs replace the last steps.
_UNSETTLED_STEPS = 2


def file_quotes(reader: StepReader, plan: Plan, name: str) -> list[Quote]:
    """The lines nearest to the last edit first. `name` is the last part of a path."""
    history = reader.history
    steps = _steps_naming(history, name)
    if all(_is_whole(history, plan, step) for step in steps):
        return []
    # Git changes files without naming them.
    steps = sorted({*steps, *_steps_naming(history, "git ", steps[0])})
    namesakes = [file for file in files_in_play(reader, steps) if file.name == name]
    if not namesakes:
        return []
    file = max(namesakes, key=lambda each: each.touches[-1].step)
    file.follow(history.newest_step + 1, frozenset())
    if file.known.doubt:
        return []
    in_notes = {line for note in plan.notes for line in jsonio.from_utf8(note.text).split("\n")}
    every = list(excerpts(file))
    latest = max(range(len(every)), key=lambda at: _last_seen(every[at]), default=0)
    nearest = sorted(range(len(every)), key=lambda at: max(at - latest, _UPWARD * (latest - at)))
    return [quote for at in nearest for quote in _unseen(history, plan, every[at], in_notes)]


def is_in_view(reader: StepReader, plan: Plan, name: str) -> bool:
    """Whether the window has some of a file's text."""
    if any(name.encode() in note.text for note in plan.notes if note.is_copy or note.recalled):
        return True
    history = reader.history
    return any(
        posixpath.basename(use.path) == name
        for step in reversed(_steps_naming(history, name, plan.first_shown_step(history)))
        if _is_whole(history, plan, step)
        for exchange in reader.exchanges(step)
        for use in exchange.files
    )


class Changes:
    """The last step that may have changed each file, by the last part of its path."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}
        # The same for the folders and globs that commands have swept.
        self._swept: dict[str, int] = {}
        # The first step that is not taken in for good, and the node at which it starts.
        self._step, self._node = 0, b""

    def since(self, reader: StepReader, step: int, path: str) -> bool:
        history = reader.history
        is_known = self._step <= history.newest_step
        if not (is_known and history.has(history.starts[self._step], self._node)):
            self._last, self._swept, self._step = {}, {}, 0
        for each in range(self._step, history.newest_step + 1):
            for exchange in reader.exchanges(each):
                paths = (use.path for use in exchange.files if use.access is not Access.READ)
                self._last.update(dict.fromkeys(map(posixpath.basename, paths), each))
                self._swept.update(dict.fromkeys(exchange.sweeps, each))
        self._step = max(0, history.newest_step - _UNSETTLED_STEPS)
        self._node = history.ids[history.starts[self._step]]
        return self._last.get(posixpath.basename(path), -1) > step or any(
            last > step and covers(sweep, path) for sweep, last in self._swept.items()
        )


def _steps_naming(history: History, name: str, first: int = 0) -> list[int]:
    start = history.starts[min(max(first, history.newest_step - _STEPS_BACK), history.newest_step)]
    # A host may have escaped what is not ASCII.
    spelled = name.encode() if name.isascii() else b""
    naming = (
        index
        for index, entry in enumerate(history.entries[start:], start)
        if entry.message.from_model and spelled in entry.raw
    )
    return sorted(set(map(history.step_of, naming)))


def _is_whole(history: History, plan: Plan, step: int) -> bool:
    span = history.span(step)
    return not plan.hides(span.start, history) and plan.edits.keys().isdisjoint(span)


def _last_seen(excerpt: Excerpt) -> int:
    return max(sighting.step for sighting in excerpt.sightings)


def _unseen(history: History, plan: Plan, excerpt: Excerpt, in_notes: set[str]) -> Iterator[Quote]:
    """The excerpt from the first line that the window lacks to the last."""
    gone = {each for each in excerpt.sightings if not _shows(history, plan, each)}
    lines, sightings = excerpt.text.split("\n"), excerpt.passage.sightings[excerpt.start :]
    lacking = [
        at
        for at, line in enumerate(lines)
        if sightings[at] in gone and line.strip() and line not in in_notes
    ]
    if not lacking:
        return
    # Short lines such as a closing brace stand in any note, so only a long run counts as shown.
    start = lacking[0] if lacking[0] > 2 else 0
    stop = lacking[-1] + 1 if lacking[-1] < len(lines) - 4 else len(lines)
    file, sighting = excerpt.file, sightings[lacking[0]]
    index, position = sighting.output or (history.starts[sighting.step], 0)
    first = excerpt.passage.first + excerpt.start
    numbers = (first + start, first + stop) if excerpt.passage.first else (0, 0)
    yield Quote(
        f"{one_line(file.path, 300)}, in parts, as you read it and with your edits applied:",
        "\n".join(lines[start:stop]) + "\n",
        Source(file.path, index, position, *numbers),
        calls=_reads_of(file),
    )


def _shows(history: History, plan: Plan, sighting: Sighting) -> bool:
    if plan.hides(history.starts[sighting.step], history):
        return False
    return not sighting.output or sighting.output[1] not in plan.edits.get(sighting.output[0], ())


def _reads_of(file: FileInPlay) -> frozenset[str]:
    calls = (touch.exchange.call for touch in list(file.reads.values())[-1:])
    return frozenset(call.block.call_id for call in calls if call)
