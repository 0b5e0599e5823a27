"""Tracks files from the calls that a turn adds to the history."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from ctxd.conversations.loading import turn_time
from ctxd.errors import CtxdError
from ctxd.fitting.exchanges import Exchange, exchanges
from ctxd.fitting.file_use import Access, FileTools, FileUse
from ctxd.fitting.stubs.text import is_stub
from ctxd.fitting.working_set.files import origin_of
from ctxd.fitting.working_set.replacements import Replacement, replacements, written
from ctxd.messages.jsonio import utf8
from ctxd.workspace.files.content import MISSING, Content
from ctxd.workspace.files.model import Read, Source, Spot, TrackedFile
from ctxd.workspace.files.shown import SeenLines, seen_lines
from ctxd.workspace.files.tracker import Tracker
from ctxd.workspace.masking import masked

_SOURCES = {
    Access.READ: Source.READ_TOOL,
    Access.WRITE: Source.WRITE_TOOL,
    Access.EDIT: Source.DIFF_APPLY,
}
# Tools show these as something other than their text.
_RENDERED = (".ipynb", ".pdf", ".svg")
# A file system's clock lags a little.
_CLOCK_SECONDS = 0.1


class _Touch(NamedTuple):
    exchange: Exchange
    use: FileUse
    # The step's first entry, and the call's number in the step.
    call: Spot

    @property
    def changes(self) -> bool:
        return self.use.access is not Access.READ


def follow(tracker: Tracker, tools: FileTools, first_new: int) -> None:
    """Take in the calls that were answered from this entry on."""
    by_path: defaultdict[str, list[_Touch]] = defaultdict(list)
    for touch in _touches(tracker, tools, first_new):
        # What is outside the workspace is of no concern.
        with suppress(CtxdError):
            by_path[tracker.name(touch.use.path)].append(touch)
    for path, touches in by_path.items():
        # A folder is not tracked either, nor a file past the limit on tracked files.
        with suppress(CtxdError):
            _FileFollower(tracker, path).follow(touches)


def _touches(tracker: Tracker, tools: FileTools, first_new: int) -> Iterator[_Touch]:
    history = tracker.snapshot.history
    if first_new >= len(history):
        return
    for step in range(max(1, history.step_of(first_new)), history.newest_answered + 1):
        start = history.starts[step]
        for number, exchange in enumerate(exchanges(history, step, tools)):
            output = exchange.output
            is_new = output.index >= first_new if output else not exchange.call
            if not is_new or exchange.denied or any(origin_of(exchange)):
                continue
            # A command may have changed a file before another part of it failed.
            may_have_run = exchange.command and not exchange.only_files
            for use in exchange.files:
                is_read = use.access is Access.READ
                if (output or not is_read) and (
                    not exchange.failed or (may_have_run and not is_read)
                ):
                    yield _Touch(exchange, use, Spot(start, number, history.ids[start]))


class _FileFollower:
    """Works out the text that the model believes one file to have, and compares once."""

    def __init__(self, tracker: Tracker, path: str) -> None:
        self._tracker, self._path = tracker, path
        self._file = self._before = tracker.draft.get(path) or TrackedFile()
        # What the file may be now: an unsaved buffer, and the disk.
        self._versions: list[Content] = []
        # After a rewind, the stored text may have edits that the history is about to repeat.
        last = self._file.followed
        self._has_base = not last or tracker.snapshot.history.has(last.index, last.node)

    def follow(self, touches: list[_Touch]) -> None:
        tracker, path, before = self._tracker, self._path, self._before
        touches = self._unfollowed(touches)
        if not touches or before.recorded_in > tracker.snapshot.state.turn:
            return  # The host has recorded these itself.
        changes = [touch for touch in touches if touch.changes]
        present = self._present(is_changed=bool(changes))
        known = None
        for number, touch in enumerate(touches):
            is_final = not any(later.changes for later in touches[number + 1 :])
            take_in = self._change if touch.changes else self._read
            known = take_in(touch, is_final) or known
        if not known:
            return
        file = self._file
        if not (present and (tracker.disk or before.retraction)):
            file, present = tracker.located(path, file, known)
        elif tracker.disk and changes and known.version != present.version:
            file, present = tracker.located(path, file, None)
        observed = file.observed(present)
        if observed.reads[-1].holds:
            observed = replace(observed, told=b"") if changes else observed
        elif before.told and changes and _leads_to(before.told, changes, present):
            observed = replace(observed, told=present.version)
        elif present.version != file.present or changes:
            number = tracker.draft.next_number()
            observed = observed.edited_by_user(number, tracker.now, certain=True)
        tracker.draft.put(path, replace(observed, followed=touches[-1].call))

    def _unfollowed(self, touches: list[_Touch]) -> list[_Touch]:
        """A step comes again if the host rewords its end. Its edits must not be applied twice."""
        if (last := self._before.followed) and self._has_base:
            reads = (at for at, each in enumerate(touches) if not each.changes or each.call > last)
            return touches[next(reads, len(touches)) :]
        return touches

    def _present(self, *, is_changed: bool) -> Content | None:
        tracker, path, file = self._tracker, self._path, self._file
        if tracker.disk:
            tracker.disk.check_is_file(path)
            file, present = tracker.located(path, file, None, keep_buffer=True)
            self._versions = [present, *([tracker.disk.read(path)] if file.reported else [])]
        elif file.present:
            self._versions = [present := tracker.present(path, file)]
        else:
            return None
        if not is_changed and file.present:
            file = tracker.changed(path, file, present)
        elif file.retraction and file.told != file.present == present.version:
            # A watcher saw the agent's write first.
            file = file.retracted(file.retraction)
        self._file = file
        if file.present:
            tracker.draft.put(path, file)
        return present

    def _read(self, touch: _Touch, is_final: bool) -> Content | None:
        output, use = touch.exchange.output, touch.use
        assert output
        shown, content = SeenLines(use.first, use.last or 0), next(iter(self._versions), None)
        if is_stub(output.block.text):
            if self._file.reads or content is MISSING:
                return None
        elif seen := self._seen(touch, is_final):
            shown, content = seen
        else:
            return None
        content = content or Content.unknown()
        self._add(touch, Spot(output.index, output.position), content, shown)
        return content

    def _seen(self, touch: _Touch, is_final: bool) -> tuple[SeenLines, Content] | None:
        use, whole = touch.use, SeenLines(touch.use.first, touch.use.last or 0)
        found: list[tuple[SeenLines, Content]] = []
        for version in self._versions or [MISSING]:
            text = "" if version is MISSING else _text_of(version)
            if text is None or self._path.endswith(_RENDERED):
                return whole, _without_text(version)
            if not (shown := seen_lines(touch.exchange, use, text)):
                return (whole, Content.unknown()) if not self._versions else None
            if shown.other_text is None:
                return shown, version if self._versions else Content.of(b"")
            found.append((shown, version))
        shown, version = found[-1]
        if is_final and self._tracker.disk and not shown.is_edited:
            if self._is_untouched_since_asked(touch):
                return whole, _without_text(version)
            # A shell may be in another folder, where the name is another file's.
            is_unsure = touch.exchange.command and not posixpath.isabs(use.path)
            if is_unsure and not self._file.reads and (version is MISSING or _is_long(shown)):
                return None
        is_whole = (shown.first, shown.last) == (1, 0)
        if shown.other_text and (is_whole or (is_final and self._versions)):
            return shown, Content.of(utf8(shown.other_text))
        return shown, Content.unknown()

    def _is_untouched_since_asked(self, touch: _Touch) -> bool:
        """If so, the output differs from the file only by a layout that is not understood."""
        snapshot, disk = self._tracker.snapshot, self._tracker.disk
        if not (disk and snapshot.state.turn and touch.call.index >= snapshot.state.length):
            return False
        return disk.changed(self._path) < turn_time(snapshot) - _CLOCK_SECONDS

    def _change(self, touch: _Touch, is_final: bool) -> Content | None:
        tracker, path, exchange, use = self._tracker, self._path, touch.exchange, touch.use
        reads, text = self._file.reads, None
        if use.access is Access.WRITE:
            text = None if exchange.failed else written(exchange, use.path)
            text = text and f"{text}\n"
        elif (
            not reads and (use.removed or exchange.command) and not replacements(exchange, use.path)
        ):
            return None  # The model has seen none of it, such as a log that a command fills.
        elif reads and self._has_base and not exchange.failed:
            seen = (tracker.draft.text(path, "seen") or b"").decode(errors="replace")
            text = _applied(seen, replacements(exchange, use.path))
        content = Content.unknown() if text is None else Content.of(utf8(text))
        is_confirmed = False
        if use.removed:
            content = MISSING
        elif is_final and self._versions and (tracker.disk or self._before.retraction):
            same = next((each for each in self._versions if _is_same(text, each)), None)
            is_confirmed = same is not None
            content = same or (self._versions[-1] if text is None else content)
        if use.access is Access.WRITE or not reads:
            if content is MISSING and not reads:
                return None
            call = exchange.call
            spot = Spot(call.index, call.position) if call else Spot(touch.call.index, 0)
            self._add(touch, spot, content, SeenLines(1, 0))
            return content
        if is_confirmed:
            newest = reads[-1].version
            reads = tuple(replace(r, holds=r.holds or r.version == newest) for r in reads)
        elif text is not None:
            # A later diff must not show the model its own edit.
            tracker.keep(path, "seen", content)
        self._log(touch, tracker.adopted(path, replace(self._file, reads=reads), content))
        return content

    def _add(self, touch: _Touch, spot: Spot, content: Content, shown: SeenLines) -> None:
        call, history = touch.exchange.call, self._tracker.snapshot.history
        read = Read(
            _SOURCES[touch.use.access],
            shown.first,
            shown.last,
            call.block.call_id if call else "",
            spot=replace(spot, node=history.ids[spot.index]),
        )
        self._has_base = True
        self._log(touch, self._tracker.seen(self._path, self._file, read, content))

    def _log(self, touch: _Touch, file: TrackedFile) -> None:
        draft, source = self._tracker.draft, _SOURCES[touch.use.access]
        record = file.record.followed_by(draft.next_number(), source, self._tracker.now)
        possible = file.checkpoint_possible or touch.changes
        self._file = replace(file, record=record, checkpoint_possible=possible)
        draft.put(self._path, self._file)


def _without_text(content: Content) -> Content:
    """The output may have been a refusal, so no diff may quote the file as if it was seen."""
    return Content(content.version)


def _text_of(content: Content) -> str | None:
    with suppress(UnicodeDecodeError):
        if content.data is not None and b"\0" not in content.data:
            return content.data.decode()
    return None


def _is_long(shown: SeenLines) -> bool:
    """A long output that is mostly unlike the file is of another file, and not of an edit."""
    return not shown.other_text or shown.other_text.count("\n") > 3


def _applied(text: str, changes: Iterable[Replacement]) -> str | None:
    """The text after the changes. None if there are none, or one matches no place or several."""
    result = None
    for change in changes:
        places = text.count(change.old) if change.old else 0
        if not places or (places > 1 and not change.everywhere):
            return None
        text = result = text.replace(change.old, change.new)
    return result


def _is_same(text: str | None, content: Content) -> bool:
    """Tools differ in the blank lines that an edit leaves. A stored text has its secrets masked."""
    own = _text_of(content)
    if text is None or own is None:
        return text is not None and content is not MISSING
    return _filled(text) == _filled(own) or _filled(masked(text)) == _filled(masked(own))


def _filled(text: str) -> list[str]:
    return list(filter(None, map(str.rstrip, text.split("\n"))))


def _leads_to(version: bytes, changes: list[_Touch], present: Content) -> bool:
    """Whether the model's edits alone, as far as can be told, made the file from a version."""
    made = [each for touch in changes for each in replacements(touch.exchange, touch.use.path)]
    undone = [Replacement(each.new, each.old, each.everywhere) for each in reversed(made)]
    earlier = _applied(_text_of(present) or "", undone)
    return earlier is None or Content.of(utf8(earlier)).version == version
