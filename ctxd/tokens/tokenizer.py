"""Finds the tokenizer for a model."""

from functools import partial

from ctxd.models.family import Vendor, family_of
from ctxd.tokens.accuracy import Accuracy
from ctxd.tokens.tokenizers.base import Tokenizer, forget_counts
from ctxd.tokens.tokenizers.bpe import BytePairTokenizer, shipped_encoder
from ctxd.tokens.tokenizers.claude.counting import ClaudeTokenizer, forget_words
from ctxd.tokens.tokenizers.estimates import GEMMA_SPLIT, EstimatingTokenizer
from ctxd.tokens.tokenizers.sources import load_source

__all__ = ["BUILT_IN", "Tokenizer", "clear_cache", "tokenizer_for"]

_O200K = BytePairTokenizer("o200k_base", Accuracy.EXACT, partial(shipped_encoder, "o200k_base"))
_CL100K = BytePairTokenizer("cl100k_base", Accuracy.EXACT, partial(shipped_encoder, "cl100k_base"))
_GEMINI = BytePairTokenizer(
    "gemini-estimate", Accuracy.ESTIMATED, partial(shipped_encoder, "o200k_base", GEMMA_SPLIT)
)
# cl100k is the less thrifty of the two outside English, as most open vocabularies are.
_UNKNOWN = EstimatingTokenizer("cautious-estimate", _CL100K, scale=1.1)
# Each with the first version that uses it, newest first.
_CLAUDE = {
    (4, 8): ClaudeTokenizer("claude-v4.8", "claude-v4.7", framed=False),
    (4, 7): ClaudeTokenizer("claude-v4.7", "claude-v4.7", framed=True),
    (3, 0): ClaudeTokenizer("claude-v3", "claude-v3", framed=True),
}

# Each loads its vocabulary at its first count.
BUILT_IN = {each.name: each for each in (_O200K, _CL100K, *_CLAUDE.values(), _GEMINI, _UNKNOWN)}


def tokenizer_for(model: str, source: str = "") -> Tokenizer:
    """`source` is the user's setting for this model, which wins over its name.

    It is a name in `BUILT_IN`, the path of a Hugging Face `tokenizer.json` or of a tiktoken rank
    file, or `hf:ORG/NAME`. The first call for one of those reads or downloads it.
    """
    if source := source.strip():
        return BUILT_IN.get(source.lower()) or load_source(source)
    family = family_of(model)
    match family.vendor:
        case Vendor.OPENAI:
            old = family.line == "gpt" and family.version <= (4, 0) and "4o" not in model.lower()
            return _CL100K if old else _O200K
        case Vendor.ANTHROPIC:
            return next((_CLAUDE[since] for since in _CLAUDE if family.version >= since), _UNKNOWN)
        case Vendor.GOOGLE:
            return _GEMINI
    return _UNKNOWN


def clear_cache() -> None:
    """Forgets every count, and every word that was tiled. Vocabularies stay loaded."""
    forget_counts()
    forget_words()
