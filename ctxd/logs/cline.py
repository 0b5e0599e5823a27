"""`api_conversation_history.json` of Cline, Roo Code and Kilo Code.

It holds Anthropic's messages, whatever the provider, with fields that the host never sends.
"""

import re
from collections import Counter
from typing import Any

from ctxd.logs.model import (
    SUMMARIES,
    Call,
    Format,
    LoggedUsage,
    Reading,
    left_out,
    model_named,
    seconds_of,
    tokens_in,
)
from ctxd.messages import jsonio
from ctxd.messages.dialects import ANTHROPIC
from ctxd.messages.dialects.parts import peek
from ctxd.messages.model import Json

_FILE_NAME = "api_conversation_history.json"
_DETAILS = "<environment_details>"
_MODEL = re.compile(r"<model>([^<\s]{1,256})</model>")
_TIME = re.compile(r"ISO 8601 UTC format: (\S{1,40})")
_OWN_KEYS = ("modelInfo", "isSummary", "condenseParent", "truncationParent")
_UNSENT_KEYS = ("call_id", "reasoning_details", "summary")
_FOREIGN_BLOCKS = ("reasoning", "thoughtSignature")
_FOREIGN = "pieces of reasoning in another provider's form"


def recognises(name: str, entries: list[Json]) -> bool:
    is_anthropic = all(
        (entry.get("role") in ("user", "assistant") and "content" in entry)
        or (entry.get("type") == "reasoning" and "ts" in entry)
        for entry in entries
    ) and not any("tool_calls" in entry for entry in entries)
    return is_anthropic and (
        name.lower().endswith(_FILE_NAME)
        or any(_details(entry) or any(key in entry for key in _OWN_KEYS) for entry in entries)
    )


def read(entries: list[Json]) -> Reading:
    messages: list[Json] = []
    calls: dict[int, Call] = {}
    omitted: Counter[str] = Counter()
    model, sent_at = "", None
    for entry in entries:
        # Some versions deleted what a summary stands for, and left only the task before it.
        if entry.get("isTruncationMarker") or (entry.get("isSummary") and len(messages) > 1):
            omitted[SUMMARIES] += 1
            continue
        if "role" not in entry or entry.get("type") == "reasoning":
            omitted[_FOREIGN] += 1
            continue
        content, details = entry["content"], _details(entry)
        if isinstance(content, list):
            content = [_sent(b) for b in content if peek(b, "type", str) not in _FOREIGN_BLOCKS]
            omitted[_FOREIGN] += len(entry["content"]) - len(content)
        named = peek(peek(entry, "modelInfo", dict), "modelId", str) or _found(_MODEL, details)
        model = model_named(named) or model
        if entry["role"] == "assistant":
            calls[len(messages)] = Call(sent_at, model, _usage(entry))
        sent_at = seconds_of(entry.get("ts")) or seconds_of(_found(_TIME, details))
        messages.append({"role": entry["role"], "content": content})
    body = jsonio.dumps(({"model": model} if model else {}) | {"messages": messages})
    return Reading(Format.CLINE, body, ANTHROPIC, calls, left_out(omitted))


def _details(entry: Json) -> str:
    """The state of the editor, which the host adds to each of the user's messages."""
    texts = [peek(block, "text", str) for block in peek(entry, "content", list)]
    found = (text for text in reversed(texts) if text.lstrip().startswith(_DETAILS))
    return next(found, "") if entry.get("role") == "user" else ""


def _found(pattern: re.Pattern[str], text: str) -> str:
    match = pattern.search(text)
    return match[1] if match else ""


def _sent(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    unsent = _UNSENT_KEYS if block.get("type") == "thinking" else (*_UNSENT_KEYS, "signature")
    return {key: value for key, value in block.items() if key not in unsent}


def _usage(entry: Json) -> LoggedUsage | None:
    counts = peek(peek(entry, "metrics", dict), "tokens", dict)
    prompt, cached = tokens_in(counts, "prompt", "cached")
    # The prompt's count should hold the cached tokens, but cannot if it is the smaller.
    tokens = prompt if prompt >= cached else prompt + cached
    return LoggedUsage(tokens, cached) if tokens else None
