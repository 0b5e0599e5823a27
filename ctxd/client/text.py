"""Fitting terminal and log text."""


class TextCalls:
    pass
