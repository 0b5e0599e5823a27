"""Finds the tokenizer for a model."""

from ctxd.messages.jsonio import utf8
from ctxd.tokens.accuracy import Accuracy


class Tokenizer:
    name = "bytes"
    accuracy = Accuracy.ESTIMATED

    def count(self, text: str) -> int:
        return -(-len(utf8(text)) // 3)

    def count_many(self, texts: list[str]) -> list[int]:
        return [self.count(text) for text in texts]


def tokenizer_for(model: str, source: str = "") -> Tokenizer:
    """`source` is the user's setting for this model, which wins over its name."""
    return Tokenizer()
