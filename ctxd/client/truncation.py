"""Stateless fitting."""


class TruncationCalls:
    pass
