"""Recorded requests, each with the count that its provider reported."""

import json
from typing import Any, NamedTuple

from benchmarks.harness import shared
from ctxd.messages.dialects import DIALECTS
from ctxd.messages.frame import Frame
from ctxd.messages.model import Message
from ctxd.messages.request import read_request

# A count is close if it is within this share of the provider's, or within three tokens.
TOLERANCE = 0.02
# Requests whose count depends on more than their body.
UNDETERMINED = {
    "vertex",
    "thought_signature",
    "thinking_blocks",
    "scrubbed_ids",
    "builtin_client_tool",
}


class Recording(NamedTuple):
    dialect: str
    model: str
    body: dict[str, Any]
    reported: int
    source: str

    def is_close(self, tokens: int, tolerance: float = TOLERANCE) -> bool:
        return abs(tokens - self.reported) <= max(3, tolerance * self.reported)

    def read(self) -> tuple[Frame, list[Message]]:
        request = read_request(json.dumps(self.body).encode(), DIALECTS[self.dialect])
        return request.frame, [entry.message for entry in request.entries()]


def recordings(dialect: str) -> list[Recording]:
    rows = map(json.loads, shared("data/usage.jsonl").read_bytes().splitlines())
    return [
        Recording(dialect, row["model"], row["request"], row["input_tokens"], row["source"])
        for row in rows
        if row["api"] == dialect and not UNDETERMINED.intersection(row["tags"])
    ]
