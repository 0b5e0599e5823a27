"""Garbage collection, redaction, export and import."""

from ctxd.client.calls import OnConversation


class HousekeepingCalls:
    pass


class RedactCalls(OnConversation):
    pass
