"""Finds the tokenizer for a model."""

from functools import partial

from ctxd.models.family import Vendor, family_of
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizers.base import Tokenizer, forget_counts
from ctxd.tokens.tokenizers.bpe import SPLITS, BytePairTokenizer, shipped_encoder

__all__ = ["Tokenizer", "clear_cache", "tokenizer_for"]

BUILT_IN = {
    name: BytePairTokenizer(name, Accuracy.EXACT, partial(shipped_encoder, name)) for name in SPLITS
}
_ESTIMATE = BytePairTokenizer(
    "estimate", Accuracy.ESTIMATED, partial(shipped_encoder, "o200k_base")
)


def tokenizer_for(model: str, source: str = "") -> Tokenizer:
    """`source` is the user's setting for this model, which wins over its name."""
    family = family_of(model)
    if family.vendor is not Vendor.OPENAI:
        return _ESTIMATE
    old = family.line == "gpt" and family.version <= (4, 0) and "4o" not in model.lower()
    return BUILT_IN["cl100k_base" if old else "o200k_base"]


def clear_cache() -> None:
    forget_counts()
