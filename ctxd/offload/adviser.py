"""This package's part in a conversation's life."""

from typing import TYPE_CHECKING

from ctxd.conversations.advisers import Adviser
from ctxd.conversations.registry import Conversations
from ctxd.conversations.session import Session
from ctxd.conversations.target import Target
from ctxd.fitting.outcome import Outcome
from ctxd.housekeeping.collection import Quota
from ctxd.store import artifacts, relatives
from ctxd.store.conversations import copy_rows

if TYPE_CHECKING:
    from sqlalchemy import Connection


class OffloadAdviser(Adviser):
    def __init__(self, conversations: Conversations) -> None:
        self.quota = Quota(conversations)

    def after_turn(self, session: Session, target: Target, outcome: Outcome) -> None:
        self.quota.check_soon(session.tenant, target.configuration.settings.offload)

    def copy(self, connection: "Connection", source: int, target: int) -> None:
        copy_rows(connection, artifacts.artifacts, source, target)
        relatives.inherit(connection, source, target)

    def before_delete(self, connection: "Connection", key: int) -> None:
        artifacts.remove(connection, key)
