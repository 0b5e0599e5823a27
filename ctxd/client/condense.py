"""Condensation."""

from ctxd.client.calls import OnConversation


class CondenseCalls(OnConversation):
    pass


class StatelessCondenseCalls:
    pass
