"""Applies one call's events to a conversation's files, and says how each stands.

Whether a file has changed is decided by its content, never by the fact that an event came.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ctxd.conversations.snapshot import Snapshot
from ctxd.workspace.boundary import Workspace, holds_secrets, last_part
from ctxd.workspace.files.content import EMPTY, MISSING, Content, Disk
from ctxd.workspace.files.draft import Draft
from ctxd.workspace.files.model import (
    MENTIONS,
    WRITES,
    Freshness,
    HistoryPoint,
    Read,
    Source,
    TrackedFile,
)
from ctxd.workspace.files.visibility import Visibility
from ctxd.workspace.masking import masked_bytes

_ANNOUNCED_MILLISECONDS = 60_000


class Status(Struct, frozen=True):
    path: str
    file: TrackedFile
    state: Freshness
    # The reads that are in the window.
    shown: list[Read]


class _KnownStatuses(Struct):
    basis: object = None
    statuses: dict[str, Status] = {}


class _LastDisk(Struct):
    """A disk remembers the files that it has read, so it outlives one call."""

    disk: Disk | None = None


class Tracker:
    """Its changes stay in `draft` until that is committed."""

    def __init__(self, snapshot: Snapshot, named: Workspace, *, local: bool) -> None:
        """With no root named, the one that the conversation has already applies."""
        self.snapshot, self.draft = snapshot, Draft(snapshot)
        tracking = self.draft.tracking
        if named.root and (named.root != tracking.root or named.on_disk > tracking.on_disk):
            tracking = replace(tracking, root=named.root, on_disk=named.on_disk)
            self.draft.tracking = tracking
        self.workspace = Workspace(tracking.root, tracking.on_disk and local)
        self.now = int(1000 * snapshot.clock())
        self.visibility = Visibility(snapshot)
        self.disk: Disk | None = None
        if self.workspace.on_disk:
            last = snapshot.memo(_LastDisk, _LastDisk)
            if not last.disk or last.disk.workspace != self.workspace:
                last.disk = Disk(self.workspace)
            self.disk = last.disk

    def name(self, path: str) -> str:
        """The workspace's name for a path. A file reached by a link like .env becomes secret."""
        name, tracking = self.workspace.name(path), self.draft.tracking
        if holds_secrets(last_part(path), self._secret_files) and self.may_show(name):
            self.draft.tracking = replace(tracking, secret=tracking.secret | {name})
        return name

    def record(self, path: str, read: Read, given: Content | None, request_id: str = "") -> None:
        """`given` is the whole file as the model saw it, or as the user left it."""
        file = self.draft.get(path) or TrackedFile()
        if request_id and file.request_id == request_id:
            return
        if self.disk and not file.present:
            self.disk.check_is_file(path)
        if read.source is Source.USER_EDITED:
            file = file.edited_by_user(self.draft.next_number(), self.now, certain=True)
            file, present = self.located(path, file, given)
        elif read.source in WRITES:
            file, present = self._written(path, file, read, given)
        else:
            file, present = self._read(path, file, read, given)
        if read.source is not Source.USER_EDITED:
            record = file.record.followed_by(self.draft.next_number(), read.source, self.now)
            file = replace(file, record=record, recorded_in=self.snapshot.revision + 1)
        self.draft.put(path, replace(file.observed(present), request_id=request_id))

    def assume(self, path: str, file: TrackedFile, changed: bool) -> None:
        """Take over a file that another tool tracked. Its read may be anywhere in the history."""
        file, present = self.located(path, file, None)
        if file.record.read_date is not None:
            seen = Content.unknown() if changed else present
            self.keep(path, "seen", seen)
            source = Source.READ_TOOL if file.record.source not in MENTIONS else file.record.source
            moment = HistoryPoint(revision=self.visibility.now().revision)
            file = file.with_read(Read(source, moment=moment), seen)
        self.draft.put(path, file.observed(present))

    def announce(self, path: str, content: Content | None) -> None:
        """Expect the agent's write to a tracked file, so that it is not taken for the user's."""
        self.refresh([path])
        if file := self.draft.get(path):
            until, version = self.now + _ANNOUNCED_MILLISECONDS, content.version if content else b""
            file = replace(file, announced_until=until, announced=version, retraction=None)
            self.draft.put(path, file)

    def report(self, path: str, given: Content | None, moved_to: str = "") -> None:
        """The file may have changed. Untracked files are of no concern."""
        if file := self.draft.get(path):
            file = self.changed(path, *self.located(path, file, given))
            is_gone = file.present == MISSING.version
            self.draft.put(path, replace(file, moved_to=moved_to) if moved_to and is_gone else file)

    def refresh(self, paths: Iterable[str] | None = None, new_files: Iterable[str] = ()) -> None:
        """Look at the disk. A file that has gone may be one of `new_files`, renamed."""
        if not (disk := self.disk):
            return
        for path, file in self.draft.all(paths).items():
            if disk.version(path) != file.on_disk:
                self.report(path, None)
                if file.on_disk != MISSING.version and disk.version(path) == MISSING.version:
                    names = (*disk.siblings(path, file.inode), *new_files)
                    same = (name for name in names if disk.version(name) == file.on_disk)
                    self.report(path, None, next(same, ""))

    def statuses(self, paths: Iterable[str] | None = None) -> list[Status]:
        """In the order of their paths."""
        files, root = self.draft.all(paths), self.workspace.root
        known = self._known_statuses(root)
        for path, file in files.items():
            if path not in known or known[path].file is not file:
                shown = [read for read in file.reads if self.visibility.shows(root, path, read)]
                known[path] = Status(path, file, file.state(shown), shown)
        return [known[path] for path in sorted(files)]

    def _known_statuses(self, root: str) -> dict[str, Status]:
        """It is emptied whenever what the window shows may differ."""
        snapshot, state = self.snapshot, self.snapshot.state
        known = snapshot.memo(_KnownStatuses, _KnownStatuses)
        options = snapshot.properties.setup and snapshot.properties.setup.options
        basis = (root, snapshot.history.head, state.history_revision, state.plan, options)
        if basis != known.basis:
            known.basis, known.statuses = basis, {}
        return known.statuses

    def take(self, flag: str, request_id: str) -> tuple[str, ...]:
        """The files that have a flag, which they lose."""
        tracking = self.draft.tracking
        if request_id and tracking.taken_by == request_id:
            return tracking.taken
        flagged = {path: file for path, file in self.draft.all().items() if getattr(file, flag)}
        for path, file in flagged.items():
            if file.retraction and flag == "recently_modified":
                file = replace(file, retraction=replace(file.retraction, recently_modified=False))
            self.draft.put(path, replace(file, **{flag: False}))
        if flagged:
            self.draft.tracking = replace(
                tracking, taken_by=request_id, taken=tuple(sorted(flagged))
            )
        return tuple(sorted(flagged))

    def present(self, path: str, file: TrackedFile) -> Content:
        if self.disk and not file.reported:
            return self.disk.read(path)
        return Content(file.present, self.draft.text(path, "reported") if file.reported else None)

    def is_unsaved(self, file: TrackedFile) -> bool:
        """Without the disk, what a host reports may just as well be the saved file."""
        return file.reported and self.draft.tracking.on_disk

    def may_show(self, path: str) -> bool:
        is_linked = path in self.draft.tracking.secret
        return not (is_linked or self.workspace.is_secret(path, self._secret_files))

    @property
    def _secret_files(self) -> tuple[str, ...]:
        return self.snapshot.configuration().settings.workspace.secret_files

    def _read(
        self, path: str, file: TrackedFile, read: Read, given: Content | None
    ) -> tuple[TrackedFile, Content]:
        if self.disk:
            file, present = self.located(path, file, None, keep_buffer=True)
            seen = given or (self.disk.read(path) if file.reported else present)
        else:
            is_known = file.present not in (b"", MISSING.version)
            seen = given or (self.present(path, file) if is_known else Content.unknown())
            file, present = self.located(path, file, seen)
        if file.present:
            # A change that nobody had noticed until this read is still the user's.
            file = self.changed(path, file, present)
            self.draft.put(path, file)
        return self.seen(path, file, read, seen), present

    def _written(
        self, path: str, file: TrackedFile, read: Read, given: Content | None
    ) -> tuple[TrackedFile, Content]:
        file, present = self.located(path, file, None if self.disk else given)
        written = given or present
        if file.retraction and file.present == written.version:
            file = file.retracted(file.retraction)
            self.draft.put(path, file)
        file = replace(file, checkpoint_possible=True, announced_until=0, announced=b"")
        if written.version != present.version:
            # The agent wrote to an editor's buffer, and the disk has yet to follow.
            until = self.now + _ANNOUNCED_MILLISECONDS
            file = replace(file, announced_until=until, announced=written.version)
        if read.source is Source.WRITE_TOOL or not file.reads:
            return self.seen(path, file, read, written), present
        return self.adopted(path, file, written), present

    def seen(self, path: str, file: TrackedFile, read: Read, content: Content) -> TrackedFile:
        """The model saw the file with this content."""
        if not file.reads or file.reads[-1].version != content.version:
            self.keep(path, "seen", content)
        earlier = None
        if not (read.call_id or read.spot):
            earlier = self.visibility.earlier_call(self.workspace.root, path, read)
        return file.with_read(
            replace(read, moment=self.visibility.now(), earlier_call=earlier), content
        )

    def adopted(self, path: str, file: TrackedFile, content: Content) -> TrackedFile:
        """The model's own edit gave the file this content."""
        if file.reads and file.reads[-1].holds:
            self.keep(path, "seen", content)
        return file.edited_by_agent(content)

    def located(
        self, path: str, file: TrackedFile, given: Content | None, *, keep_buffer: bool = False
    ) -> tuple[TrackedFile, Content]:
        """The file's content now. What a host gave stands until the disk changes."""
        if self.disk:
            on_disk = self.disk.read(path)
            if keep_buffer and file.reported and on_disk.version == file.on_disk:
                return file, self.present(path, file)
            if on_disk.version != file.on_disk:
                file = replace(file, on_disk=on_disk.version, inode=self.disk.inode(path))
            if not given or given.version == on_disk.version:
                if file.reported:
                    self.keep(path, "reported", MISSING)
                return replace(file, reported=False), on_disk
        given = given or Content.unknown()
        if not file.reported or given.version != file.present:
            self.keep(path, "reported", given)
        return replace(file, reported=True), given

    def changed(self, path: str, file: TrackedFile, content: Content) -> TrackedFile:
        """The file was found with this content."""
        if content.version == file.present:
            return file
        half_saved = content.version in (MISSING.version, EMPTY.version)
        if file.expects(content, self.now) and not half_saved:
            # The write may have been seen half done.
            file = file.retracted(file.retraction) if file.retraction else file
            file = replace(self.adopted(path, file, content), announced_until=0)
        else:
            file = file.edited_by_user(self.draft.next_number(), self.now, certain=False)
        return file.observed(content)

    def keep(self, path: str, column: str, content: Content) -> None:
        data = content.data if self.may_show(path) else None
        # What has a NUL gets no diff, and may be UTF-16, in which no secret would be found.
        kept = None if data is None or b"\0" in data else masked_bytes(data)
        self.draft.put_text(path, column, kept)
