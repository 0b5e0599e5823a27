"""What hidden steps did, as data of bounded size that grows one step at a time."""

from msgspec import Struct


class FileNote(Struct, frozen=True):
    path: str
    changed: bool = False


class CommandNote(Struct, frozen=True):
    """A shell command, or a call to a tool that touches no file."""

    command: str
    # The line that tells why it last failed, if it did.
    error: str = ""
    # Whether it succeeded after that, and the files that were changed in between.
    fixed: bool = False
    changed_since: tuple[str, ...] = ()


class NameNote(Struct, frozen=True, array_like=True):
    name: str
    weight: float
    # The file in which it was last seen, if any.
    path: str = ""


class Words(Struct, frozen=True, array_like=True):
    """Where something that the user typed is in the history."""

    index: int
    position: int
    tokens: int


class Ledger(Struct, frozen=True):
    """Every list has the oldest first."""

    steps: int = 0
    files: tuple[FileNote, ...] = ()
    commands: tuple[CommandNote, ...] = ()
    # Sentences in which the model explained, decided or concluded; and the last thing it said.
    findings: tuple[str, ...] = ()
    latest: str = ""
    # How the model ended each of its turns.
    replies: tuple[str, ...] = ()
    # What it said about the subject that a condensation was asked to dwell on.
    on_focus: tuple[str, ...] = ()
    todo: tuple[str, ...] = ()
    names: tuple[NameNote, ...] = ()
    words: tuple[Words, ...] = ()
    # Entries that are system messages, and entries that load tools.
    instructions: tuple[int, ...] = ()
    loaders: tuple[int, ...] = ()
