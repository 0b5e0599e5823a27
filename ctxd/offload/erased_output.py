"""Keeps what was erased from a conversation out of the output that is saved in it later."""

from ctxd.conversations.state import Erased
from ctxd.messages.masking import masked, masked_text
from ctxd.messages.traces import hashes_of_lines

# The rest of a longer line is not kept for comparing it.
_LONGEST_LINE = 2**20


class ErasedOutput:
    """Takes an output piece by piece."""

    def __init__(self, erased: Erased) -> None:
        self._erased = erased
        self._overlap = max((needle.length - 1 for needle in erased.needles), default=0)
        self._held_back = self._open_line = b""
        self._unseen_lines = {line for trace in erased.traces for line in trace.lines}

    def masked(self, data: bytes) -> bytes:
        """Holds back an end that may be the start of an erased text."""
        if self._unseen_lines:
            lines, _, rest = (self._open_line + data).rpartition(b"\n")
            self._open_line = rest[:_LONGEST_LINE]
            self._see(lines)
        data = masked(self._held_back + data, self._erased.needles)
        stop = max(0, len(data) - self._overlap)
        self._held_back = data[stop:]
        return data[:stop]

    def masked_text(self, text: str) -> str:
        return masked_text(text, self._erased.needles)

    def end(self) -> bytes:
        self._see(self._open_line)
        return self._held_back

    def tombstone(self, id: str) -> str:
        """After `end`: the text for an output that was erased, or holds a message that was."""
        if id in self._erased.outputs:
            return f"[Erased on request: {id}]"
        traces = (trace for trace in self._erased.traces if trace.lines)
        return next((t.text for t in traces if self._unseen_lines.isdisjoint(t.lines)), "")

    def _see(self, lines: bytes) -> None:
        self._unseen_lines -= hashes_of_lines(lines.decode(errors="replace"))
