"""Conversations."""

from ctxd.client.calls import OnConversation


class ConversationListCalls:
    pass


class TurnCalls(OnConversation):
    pass
