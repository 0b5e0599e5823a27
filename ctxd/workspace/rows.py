"""Tracked files and edit history, when a conversation is forked or redacted."""

from typing import TYPE_CHECKING

from ctxd.conversations.owners import RowOwner
from ctxd.store import edits, files
from ctxd.workspace.files.draft import erase_quotes

if TYPE_CHECKING:
    from sqlalchemy import Connection


class FileRows(RowOwner):
    def copy(self, connection: "Connection", source: int, target: int) -> None:
        files.copy(connection, source, target)

    def redact(self, connection: "Connection", key: int) -> None:
        erase_quotes(connection, key)
        # Nothing says which part of the message is the secret, or which file it came from.
        edits.erase_for_tenant_of(connection, key)
