"""How far a count can be trusted."""

from enum import IntEnum


class Accuracy(IntEnum):
    """Ordered from best to worst: a sum is as good as its worst part, which `max` finds."""

    # The provider's own tokenizer, and no framing that had to be inferred.
    EXACT = 1
    # The provider's figure for an earlier request, plus a count of what has changed since.
    ANCHORED = 2
    # The right tokenizer, and a model of how the provider renders the request.
    MODELLED = 3
    # A cautious guess: an unknown tokenizer, or content that cannot be measured.
    ESTIMATED = 4
