"""Reads the size of a request out of a provider's usage report."""

import re
from collections.abc import Sequence

from msgspec import Struct

from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio
from ctxd.messages.dialects.parts import peek
from ctxd.messages.frame import Frame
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
# Where the cache's figures stand, and their names.
_DETAILS = ("prompt_tokens_details", "input_tokens_details", "cache_creation")
_READ = (
    *("cache_read_input_tokens", "cacheReadInputTokens", "cached_tokens"),
    *("cachedContentTokenCount", "cached_content_token_count", "prompt_cache_hit_tokens"),
)
_WRITTEN = ("cache_creation_input_tokens", "cacheWriteInputTokens", "cache_write_tokens")
_WITH_TOTAL = ("totalTokenCount", "total_token_count", "totalTokens")
# Three such fields still sum to a 32-bit count.
_MAX_COUNT = 500_000_000
# The types of the tools that a provider runs itself, and of their items in a response.
_SERVED = re.compile("web_|code_|file_search|mcp|tool_search|image_generation|advisor")
# A count this many times the prediction may be two passes; one this close to it agrees with it.
_TWO_PASSES = 1.5
_AGREES = 0.15


class CacheUse(Struct, frozen=True):
    """Input tokens, as a provider gave them. None: it did not say."""

    read: int | None = None
    written: int | None = None
    # The part of `written` that is kept for the longer lifetime.
    long: int | None = None


class Reported(Struct, frozen=True):
    """What a provider said about a request."""

    # All the input, cached or not.
    tokens: int
    # The same if the main count already holds the cached tokens, as it does on some servers.
    without_cached: int = 0
    # Whether the count is a sum over several passes, in which the provider ran its own tools.
    is_sum: bool = False
    output_tokens: int = 0
    # If it came in a whole response of OpenAI's: the response's id, and what the model wrote.
    reply_id: str = ""
    reply: Sequence[Json] = ()
    cache: CacheUse = CacheUse()

    def nearest(self, predicted: int) -> int:
        """Of its two readings, the one that agrees with a prediction."""
        usual, other = (abs(each - predicted) for each in (self.tokens, self.without_cached))
        return self.without_cached if other < min(usual, _AGREES * predicted) else self.tokens

    def may_be_sum(self, predicted: int, frame: Frame) -> bool:
        kinds = (peek(tool.definition, "type", str) for tool in frame.tools)
        runs_tools = any(map(_SERVED.match, kinds)) or bool(frame.fields.get("mcp_servers"))
        return self.is_sum or (runs_tools and self.nearest(predicted) > _TWO_PASSES * predicted)


def read_usage(usage: int | bytes) -> Reported:
    """From a number, or from the JSON of a provider's reply."""
    reported = Reported(usage) if isinstance(usage, int) else usage_in(jsonio.loads(usage))
    if not 0 < reported.tokens <= _MAX_TOKENS:
        problem = f"The input tokens must be from 1 to {_MAX_TOKENS:,}. Pass the provider's count."
        raise InvalidArgument("MALFORMED_USAGE", problem)
    return reported


def usage_in(reply: Json) -> Reported:
    """From a usage object or a whole response."""
    holders: list[tuple[Json, Json]] = [(reply, {})]
    for holder, response in holders:
        if not isinstance(holder, dict):
            continue
        if key := next((key for key in _COUNTS if _first_pass(holder).get(key) is not None), None):
            return _reported(holder, key, response)
        holders += [(holder[key], holder) for key in _HOLDERS if key in holder]
    raise InvalidArgument(
        "UNKNOWN_USAGE",
        f"The usage has none of {', '.join(_COUNTS)}. "
        "Pass the provider's usage object, or the number of input tokens.",
    )


def _reported(usage: Json, key: str, response: Json) -> Reported:
    first = _first_pass(usage)
    main, cached = _count(first, key), sum(_count(first, name) for name in _COUNTS[key])
    written = min(max(0, peek(usage, "output_tokens", int)), _MAX_COUNT)
    # Bedrock's total shows whether its main count holds the cached tokens.
    if main >= cached and usage.get("totalTokens") == main + peek(usage, "outputTokens", int):
        cached = 0
    items = peek(response, "output", list)
    ran_tools = any(peek(usage, "server_tool_use", dict).values()) or any(
        _SERVED.match(peek(item, "type", str)) and item["type"].endswith("_call") for item in items
    )
    return Reported(
        main + cached,
        main if main >= cached else 0,
        ran_tools and first is usage,
        written,
        peek(response, "id", str) if items else "",
        items,
        _cache_use(first),
    )


def _cache_use(usage: Json) -> CacheUse:
    holders = [usage, *(peek(usage, key, dict) for key in _DETAILS)]
    holders += [peek(holder, "cache_write_tokens_details", dict) for holder in holders]
    # Bedrock lists the tokens of each lifetime that has any.
    if listed := peek(usage, "cacheDetails", list):
        hour = sum(
            peek(each, "inputTokens", int) for each in listed if peek(each, "ttl", str) == "1h"
        )
        holders.append({"ephemeral_1h_input_tokens": hour})

    def given(*keys: str) -> int | None:
        values = (holder[key] for holder in holders for key in keys if key in holder)
        counts = [int(v) for v in values if type(v) in (int, float) and 0 <= v <= _MAX_COUNT]
        return max(counts, default=None)

    read, written = given(*_READ), given(*_WRITTEN)
    # Gemini and Bedrock leave out a figure that is zero.
    if read is None and any(key in usage for key in _WITH_TOTAL):
        read, written = 0, written or (0 if "totalTokens" in usage else None)
    return CacheUse(read, written, given("ephemeral_1h_input_tokens", "ttl_12h_tokens"))


def _first_pass(usage: Json) -> Json:
    """Claude reads the request once a pass if it runs tools or compacts. The total sums them."""
    passes = peek(usage, "iterations", list)
    return next((p for p in passes if peek(p, "type", str) in ("message", "compaction")), usage)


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
