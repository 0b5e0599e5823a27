"""What hidden steps did, as data of bounded size that grows one step at a time.

Ledgers are stored in plans. One of an earlier `layout` opens, and is made again from the history
at the next cut. So a field whose type changes needs a new name.
"""

from enum import IntEnum

from msgspec import Struct

LAYOUT = 1


class FileNote(Struct, frozen=True):
    path: str
    changed: bool = False
    removed: bool = False


class CommandNote(Struct, frozen=True, omit_defaults=True):
    """A shell command, or a call that failed."""

    command: str
    # The line that tells why it last failed, if it did.
    error: str = ""
    # Whether it succeeded after that, and the files that were changed in between.
    fixed: bool = False
    changed_since: tuple[str, ...] = ()
    # A tool other than the shell did not do what it was asked. No change to a file cures that.
    is_refusal: bool = False
    # The user or the host did not let it run.
    denied: bool = False


class CallNote(Struct, frozen=True, array_like=True):
    """A call to a tool that is neither a shell nor about files, and the start of its answer."""

    call: str
    answer: str
    only_looks: bool


class SearchNote(Struct, frozen=True, array_like=True):
    """A search among files, and the few that it found."""

    call: str
    paths: tuple[str, ...]


class NameNote(Struct, frozen=True, array_like=True):
    name: str
    weight: float
    # The file in which it was last seen, if any.
    path: str = ""


class TodoItem(Struct, frozen=True, array_like=True):
    text: str
    status: str
    id: str = ""


class Job(Struct, frozen=True, array_like=True):
    id: str
    # The call that started it.
    call: str


class Support(IntEnum):
    """How far later steps bear a finding out."""

    STATED = 0
    ACTED_ON = 1
    # A command that had failed passed after the change.
    CONFIRMED = 2


class Finding(Struct, frozen=True, array_like=True):
    text: str
    step: int
    explains: bool
    support: Support = Support.STATED


class Reply(Struct, frozen=True, array_like=True):
    """The gist of what the model said when it ended a turn."""

    text: str
    # It grows with the work that led to it.
    weight: float


class Gap(Struct, frozen=True, array_like=True):
    """The characters of a user's message that its short form leaves out."""

    start: int
    stop: int
    preview: str


class Words(Struct, frozen=True, array_like=True):
    """Where something that the user typed is in the history, and how the record quotes it."""

    index: int
    position: int
    tokens: int
    # How much it says that the user's other messages do not.
    worth: float = 0
    # Its short form, whether that leaves out a paste and not prose, and whether it is in use.
    gaps: tuple[Gap, ...] = ()
    short_tokens: int = 0
    has_paste: bool = False
    is_shortened: bool = False
    # What the model had asked, if this is a short reply.
    question: str = ""
    question_tokens: int = 0


class Ledger(Struct, frozen=True):
    """Every list has the oldest first."""

    layout: int = 0
    steps: int = 0
    files: tuple[FileNote, ...] = ()
    commands: tuple[CommandNote, ...] = ()
    calls: tuple[CallNote, ...] = ()
    searches: tuple[SearchNote, ...] = ()
    todo_items: tuple[TodoItem, ...] = ()
    jobs: tuple[Job, ...] = ()
    # What the model stated while it worked, and how it ended each of its turns.
    statements: tuple[Finding, ...] = ()
    endings: tuple[Reply, ...] = ()
    # What it said about the subject that a condensation was asked to dwell on.
    on_focus: tuple[str, ...] = ()
    names: tuple[NameNote, ...] = ()
    words: tuple[Words, ...] = ()
    # How many different messages the user wrote, and in how many each term was, by its checksum.
    messages: int = 0
    term_counts: dict[int, int] = {}
    # Entries that are system messages, and entries that load tools.
    instructions: tuple[int, ...] = ()
    loaders: tuple[int, ...] = ()
