"""This package's part in a turn."""

from asyncio import AbstractEventLoop
from contextlib import AbstractContextManager

from ctxd.conversations.advisers import Adviser
from ctxd.conversations.registry import Conversations


class CondenseAdviser(Adviser):
    def __init__(
        self,
        conversations: Conversations,
        loop: AbstractEventLoop,
        busy: AbstractContextManager[None],
    ) -> None:
        self._conversations = conversations
