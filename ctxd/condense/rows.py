"""Condensations and summaries, when their conversation is forked or redacted."""

from typing import TYPE_CHECKING

from ctxd.conversations.owners import RowOwner
from ctxd.store import condensations

if TYPE_CHECKING:
    from sqlalchemy import Connection


class CondensationRows(RowOwner):
    def copy(self, connection: "Connection", source: int, target: int) -> None:
        condensations.copy(connection, source, target)

    def redact(self, connection: "Connection", key: int) -> None:
        condensations.erase(connection, key)
