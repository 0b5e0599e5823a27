"""Offloaded content."""

from ctxd.client.calls import OnConversation


class OffloadCalls(OnConversation):
    pass


class ContextToolCalls:
    pass
