"""File context."""

from ctxd.client.calls import OnConversation


class FileCalls(OnConversation):
    pass
