"""Saved output, when its conversation is forked or deleted."""

from typing import TYPE_CHECKING

from ctxd.conversations.owners import RowOwner
from ctxd.store import artifacts, relatives
from ctxd.store.conversations import copy_rows

if TYPE_CHECKING:
    from sqlalchemy import Connection


class OffloadRows(RowOwner):
    def copy(self, connection: "Connection", source: int, target: int) -> None:
        copy_rows(connection, artifacts.artifacts, source, target)
        relatives.inherit(connection, source, target)

    def before_delete(self, connection: "Connection", key: int) -> None:
        artifacts.remove(connection, key)
