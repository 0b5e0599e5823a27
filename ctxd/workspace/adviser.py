"""This package's part in a turn."""

from ctxd.conversations.advisers import Adviser
from ctxd.conversations.registry import Conversations


class FileAdviser(Adviser):
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
