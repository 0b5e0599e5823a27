"""What is stored about a tracked file, and how each event changes it. No I/O.

A field that is added needs a default, so that stored conversations keep opening.
"""

from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from ctxd.workspace.files.content import EMPTY, MISSING, Content

_MAX_READS = 32
# A save may remove or empty its file first. Within this time, both steps are one change.
_SAVE_MILLISECONDS = 2000


class Source(StrEnum):
    READ_TOOL = "read_tool"
    MENTION = "mention"
    FILE_MENTIONED = "file_mentioned"
    WRITE_TOOL = "write_tool"
    DIFF_APPLY = "diff_apply"
    ROO_EDITED = "roo_edited"
    USER_EDITED = "user_edited"


MENTIONS = frozenset({Source.MENTION, Source.FILE_MENTIONED})
WRITES = frozenset({Source.WRITE_TOOL, Source.DIFF_APPLY, Source.ROO_EDITED})


class Freshness(StrEnum):
    CURRENT = "current"
    CHANGED = "changed"
    DELETED = "deleted"
    EVICTED = "evicted"


class Record(Struct, frozen=True, array_like=True):
    """One line of the log. Dates are in milliseconds since the epoch."""

    number: int = 0
    source: Source = Source.READ_TOOL
    read_date: int | None = None
    edit_date: int | None = None
    user_edit_date: int | None = None

    def followed_by(self, number: int, source: Source, now: int) -> "Record":
        if source is Source.USER_EDITED:
            return replace(self, number=number, source=source, user_edit_date=now)
        edit_date = now if source in WRITES else self.edit_date
        return Record(number, source, now, edit_date, self.user_edit_date)


class HistoryPoint(Struct, frozen=True, array_like=True):
    """Where the conversation stood: its revision, its history's length, and a node near its end."""

    revision: int = 0
    length: int = 0
    node: bytes = b""


class Spot(Struct, frozen=True, array_like=True, order=True):
    """A place in an entry of the history, and that entry's node."""

    index: int
    position: int
    node: bytes = b""


class Read(Struct, frozen=True, array_like=True):
    """Lines that the model saw, or wrote."""

    source: Source
    # From 1 and inclusive. A last line of zero means to the end.
    first: int = 1
    last: int = 0
    call_id: str = ""
    moment: HistoryPoint = HistoryPoint()
    # The version of the file, and for part of it, that of those lines.
    version: bytes = b""
    part: bytes = b""
    # Whether it matches the file as it was last observed.
    holds: bool = True
    # The entry of a matching call that was in the window already.
    earlier_call: int | None = None
    # The block that shows it, if it was found in the history.
    spot: Spot | None = None

    @property
    def is_whole(self) -> bool:
        return self.first == 1 and not self.last

    def covers(self, other: "Read") -> bool:
        return self.first <= other.first and (not self.last or 0 < other.last <= self.last)

    def checked(self, content: Content) -> "Read":
        same_lines = bool(self.part) and self.part == content.part(self.first, self.last)
        return replace(self, holds=self.version == content.version or same_lines)


class Retraction(Struct, frozen=True, array_like=True):
    """How to take back a user edit that turns out to be the agent's own write."""

    record: Record
    recently_modified: bool
    holds: tuple[bool, ...]


class TrackedFile(Struct, frozen=True, omit_defaults=True):
    record: Record = Record()
    # Oldest first. None covers an earlier one.
    reads: tuple[Read, ...] = ()
    # The versions last observed: of the file as the user has it, and on the daemon's disk.
    present: bytes = b""
    on_disk: bytes = b""
    inode: int = 0
    # Whether `present` is what a host reported, such as an unsaved buffer.
    reported: bool = False
    moved_to: str = ""
    recently_modified: bool = False
    checkpoint_possible: bool = False
    retraction: Retraction | None = None
    # An announced write: when it lapses, and the version it will give, if that is known.
    announced_until: int = 0
    announced: bytes = b""
    # The version that a notice last told the model about, and where.
    told: bytes = b""
    told_at: HistoryPoint = HistoryPoint()
    # The entry that the notice follows.
    told_after: int | None = None
    # Whether it said that the change is unsaved.
    told_unsaved: bool = False
    request_id: str = ""
    # The revision in which a host last recorded a read or a write.
    recorded_in: int = 0
    # The last call of the history that was taken in.
    followed: Spot | None = None

    def state(self, shown: list[Read]) -> Freshness:
        """`shown` has the reads that are in the window."""
        if self.present == MISSING.version:
            return Freshness.DELETED
        if not (self.reads and self.reads[-1].holds):
            return Freshness.CHANGED
        state = Freshness.EVICTED
        for read in shown:
            if not read.holds:
                return Freshness.CHANGED
            if read.covers(self.reads[-1]):
                state = Freshness.CURRENT
        return state

    def expects(self, content: Content, now: int) -> bool:
        return now < self.announced_until and self.announced in (b"", content.version)

    def observed(self, content: Content) -> "TrackedFile":
        reads = tuple(read.checked(content) for read in self.reads)
        return replace(self, present=content.version, reads=reads, moved_to="")

    def edited_by_user(self, number: int, now: int, *, certain: bool) -> "TrackedFile":
        """Apply it before the content is observed."""
        half_saved = self.present in (MISSING.version, EMPTY.version)
        just_now = now - (self.record.user_edit_date or 0) < _SAVE_MILLISECONDS
        if self.retraction and half_saved and just_now and not certain:
            return self
        holds = tuple(read.holds for read in self.reads)
        return replace(
            self,
            record=self.record.followed_by(number, Source.USER_EDITED, now),
            recently_modified=True,
            retraction=None if certain else Retraction(self.record, self.recently_modified, holds),
        )

    def retracted(self, retraction: Retraction) -> "TrackedFile":
        pairs = zip(self.reads, retraction.holds, strict=True)
        return replace(
            self,
            record=retraction.record,
            recently_modified=retraction.recently_modified,
            reads=tuple(replace(read, holds=holds) for read, holds in pairs),
            retraction=None,
        )

    def edited_by_agent(self, content: Content) -> "TrackedFile":
        """The model knows its own change: what held before it still holds."""
        reads = tuple(
            replace(read, version=content.version, part=b"") if read.holds else read
            for read in self.reads
        )
        told = b"" if reads and reads[-1].holds else self.told
        return replace(self, reads=reads, retraction=None, told=told)

    def with_read(self, read: Read, content: Content) -> "TrackedFile":
        part = b"" if read.is_whole else content.part(read.first, read.last)
        others = (earlier for earlier in self.reads if not read.covers(earlier))
        reads = (*others, replace(read, version=content.version, part=part))
        return replace(self, reads=reads[-_MAX_READS:], retraction=None, told=b"")


class Tracking(Struct, frozen=True, omit_defaults=True):
    """What holds for all of a conversation's files."""

    root: str = ""
    on_disk: bool = False
    notices: bool = False
    # Whether the calls of the history so far have been taken in.
    follows: bool = False
    # The tokens for the workspace's rules, if turns carry them. Zero: as in the settings.
    rule_tokens: int | None = None
    # Files that a link with a secret file's name, such as .env, has led to.
    secret: frozenset[str] = frozenset()
    # The last request that took a set, and what it got.
    taken_by: str = ""
    taken: tuple[str, ...] = ()
