"""Codex's sessions: the items of the Responses API, among events and settings."""

from collections import Counter

from msgspec.structs import replace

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
from ctxd.messages.dialects import OPENAI_RESPONSES
from ctxd.messages.dialects.parts import peek
from ctxd.messages.entries import read_entry
from ctxd.messages.model import Json

_KINDS = ("session_meta", "response_item", "turn_context", "event_msg")
# Items that Codex keeps for itself.
_UNSENT = ("ghost_snapshot", "other")


def recognises(lines: list[Json]) -> bool:
    return any(
        (line.get("type") in _KINDS and "payload" in line) or line.get("record_type") == "state"
        for line in lines
    )


def read(lines: list[Json]) -> Reading:
    session = _Session()
    for line in lines:
        session.take(line)
    frame = {"model": session.model, "instructions": session.instructions}
    body = {key: value for key, value in frame.items() if value}
    return Reading(
        Format.CODEX,
        jsonio.dumps(body | {"input": session.items}),
        OPENAI_RESPONSES,
        session.calls,
        left_out(session.omitted),
    )


class _Session:
    def __init__(self) -> None:
        self.items: list[Json] = []
        self.calls: dict[int, Call] = {}
        self.omitted: Counter[str] = Counter()
        self.model = self.instructions = ""
        self._sent_at: float | None = None
        # Versions differ in whether a reply's usage is written before its items or after them.
        self._early_usage: LoggedUsage | None = None
        self._awaits_usage: int | None = None
        self._last_count: object = None
        self._last_before_summary: Json | None = None

    def take(self, line: Json) -> None:
        kind, payload = line.get("type"), peek(line, "payload", dict)
        if kind == "session_meta":
            written = peek(peek(payload, "base_instructions", dict), "text", str)
            self.instructions = self.instructions or written
        elif kind == "turn_context":
            self.model = model_named(peek(payload, "model", str)) or self.model
        elif kind == "response_item":
            self._add(payload, seconds_of(line.get("timestamp")))
        elif kind == "compacted":
            self._compacted(payload)
        elif kind == "event_msg" and payload.get("type") == "token_count":
            self._count(peek(payload, "info", dict))
        elif kind == "event_msg" and payload.get("type") == "thread_rolled_back":
            self._roll_back(peek(payload, "num_turns", int))
        elif kind and "payload" not in line:
            # The first versions wrote each item bare.
            self._add(line, None)

    def _add(self, item: Json, at: float | None) -> None:
        if item.get("type") in _UNSENT:
            return
        if _is_models(item) and not (self.items and _is_models(self.items[-1])):
            self.calls[len(self.items)] = Call(self._sent_at, self.model, self._early_usage)
            self._awaits_usage = None if self._early_usage else len(self.items)
            self._early_usage = None
        elif item.get("role") == "user":
            self._early_usage = self._awaits_usage = None
        self.items.append(item)
        self._sent_at = at or self._sent_at

    def _count(self, info: Json) -> None:
        """The last count is written again whenever the rate limits change."""
        keys = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens")
        tokens, read, written = tokens_in(peek(info, "last_token_usage", dict), *keys)
        if not tokens or read + written > tokens or info == self._last_count:
            return
        self._last_count, usage = info, LoggedUsage(tokens, read, written)
        if self._awaits_usage in self.calls:
            self.calls[self._awaits_usage] = replace(self.calls[self._awaits_usage], usage=usage)
        else:
            self._early_usage = usage
        self._awaits_usage = None

    def _compacted(self, payload: Json) -> None:
        summary = peek(payload, "message", str)
        self._early_usage = self._awaits_usage = None
        if not self.calls:
            kept = peek(payload, "replacement_history", list)
            said = [{"type": "message", "role": "user", "content": summary}] if summary else []
            if items := [item for item in kept if isinstance(item, dict)]:
                self.items = items
            else:
                self.items += said
            return
        self.omitted[SUMMARIES] += 1
        # A summary that the model wrote is also there as its last reply.
        last = self.items[-1]
        if last is self._last_before_summary:
            return
        self._last_before_summary = last
        text = "".join(peek(part, "text", str) for part in peek(last, "content", list))
        if text and last.get("role") == "assistant" and summary.endswith(text):
            self._drop_last()
            while self.items and self.items[-1].get("type") == "reasoning":
                self._drop_last()

    def _roll_back(self, turns: int) -> None:
        while turns > 0 and self.items:
            item = self._drop_last()
            self.omitted["items that were rolled back"] += 1
            if item.get("role") == "user":
                entry = read_entry(OPENAI_RESPONSES, jsonio.dumps(item), len(self.items))
                turns -= entry.message.from_user

    def _drop_last(self) -> Json:
        self.calls.pop(len(self.items) - 1, None)
        return self.items.pop()


def _is_models(item: Json) -> bool:
    kind = peek(item, "type", str)
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
