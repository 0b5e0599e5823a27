"""Reads the size of a request out of a provider's usage report."""

from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.messages.dialects.base import peek
from ctxd.messages.model import Json

_MAX_TOKENS = 2**30
# Where a response, or an event of a stream, keeps its usage.
_HOLDERS = ("usage", "usageMetadata", "usage_metadata", "message", "response", "metadata")
# The field that holds the count, and those that it leaves out. The first match wins, because
# gateways that give OpenAI's total also pass on Anthropic's cache fields, which it includes.
_COUNTS: dict[str, tuple[str, ...]] = {
    "prompt_tokens": (),
    "input_tokens": ("cache_creation_input_tokens", "cache_read_input_tokens"),
    "inputTokens": ("cacheWriteInputTokens", "cacheReadInputTokens"),
    "promptTokenCount": (),
    "prompt_token_count": (),
    "prompt_eval_count": (),
}
# Three such fields still sum to a 32-bit count.
_MAX_COUNT = 500_000_000


def reported_tokens(usage: int | bytes) -> int:
    """From a number, or from the JSON of a provider's reply."""
    tokens = usage if isinstance(usage, int) else input_tokens_of(jsonio.loads(usage))
    if not 0 < tokens <= _MAX_TOKENS:
        problem = f"The input tokens must be from 1 to {_MAX_TOKENS:,}. Pass the provider's count."
        raise InvalidArgument("MALFORMED_USAGE", problem)
    return tokens


def input_tokens_of(usage: Json) -> int:
    """All the input of a request, cached or not, from its usage object or its whole response."""
    holders = [usage]
    for holder in holders:
        if not isinstance(holder, dict):
            continue
        holder = _first_pass(holder)
        for key, cached in _COUNTS.items():
            if holder.get(key) is not None:
                return sum(_count(holder, name) for name in (key, *cached))
        holders += [holder[key] for key in _HOLDERS if key in holder]
    raise InvalidArgument(
        "UNKNOWN_USAGE",
        f"The usage has none of {', '.join(_COUNTS)}. "
        "Pass the provider's usage object, or the number of input tokens.",
    )


def _first_pass(usage: Json) -> Json:
    """Where Claude runs tools itself, it reads the request once a pass, and its total sums them."""
    passes = peek(usage, "iterations", list)
    return next((each for each in passes if peek(each, "type", str) == "message"), usage)


def _count(usage: Json, key: str) -> int:
    value = usage.get(key)
    # Protobuf's Struct carries every number as a float.
    if type(value) is float and value.is_integer():
        value = int(value)
    if value is None or (type(value) is int and 0 <= value <= _MAX_COUNT):
        return value or 0
    raise InvalidArgument(
        "MALFORMED_USAGE", f'"{key}" must be a whole number from 0 to {_MAX_COUNT:,}.'
    )
