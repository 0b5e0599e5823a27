"""The features that take part in conversations."""

from ctxd.condense.adviser import CondenseAdviser
from ctxd.condense.rows import CondensationRows
from ctxd.conversations.advisers import Adviser
from ctxd.conversations.owners import RowOwner
from ctxd.conversations.rehearsal import RehearsalAdviser
from ctxd.offload.recall.adviser import RecallAdviser
from ctxd.offload.rows import OffloadRows
from ctxd.workspace.adviser import WorkspaceAdviser
from ctxd.workspace.rows import FileRows


def advisers() -> list[Adviser]:
    """Those that add text come before those that weigh the window."""
    return [WorkspaceAdviser(), CondenseAdviser(), RecallAdviser(), RehearsalAdviser()]


def row_owners() -> list[RowOwner]:
    return [OffloadRows(), FileRows(), CondensationRows()]
