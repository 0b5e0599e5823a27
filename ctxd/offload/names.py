"""Names and limits that the daemon and its clients share."""

from enum import StrEnum

from ctxd.errors import ResourceExhausted
from ctxd.limits import MAX_HISTORY_BYTES

MAX_OUTPUT_BYTES = 256 * 2**20
# The size of the pieces in which large content is sent.
PIECE_BYTES = 2**20
# An export's files. An import holds the first three in memory, as any turn does its history.
MANIFEST = "manifest.json"
MESSAGES = "history/messages.jsonl"
STATE = "history/state.json"
TRANSCRIPT = "history/transcript.md"
HISTORY_FILES = (MANIFEST, MESSAGES, STATE)


class ContentKind(StrEnum):
    ARTIFACT = "artifact"
    HISTORY = "history"
    CATALOG = "catalog"


class ToolName(StrEnum):
    LIST = "context_list"
    READ = "context_read"
    TAIL = "context_tail"
    GREP = "context_grep"
    SEARCH = "context_search"


# Where an export keeps each kind.
FOLDERS = {
    ContentKind.ARTIFACT: "artifacts",
    ContentKind.HISTORY: "history",
    ContentKind.CATALOG: "catalog",
}


def context_tool(name: str) -> ToolName | None:
    """MCP hosts put the server's name in front of a tool's, as in mcp__ctxd__context_read."""
    for tool in ToolName:
        if name.endswith(tool) and not name.removesuffix(tool)[-1:].isalnum():
            return tool
    return None


def check_output_size(size: int) -> None:
    if size > MAX_OUTPUT_BYTES:
        problem = f"The output is over the limit of {MAX_OUTPUT_BYTES >> 20} MiB. Split it."
        raise ResourceExhausted("OUTPUT_TOO_LARGE", problem, limit=MAX_OUTPUT_BYTES)


def check_history_size(size: int) -> None:
    if size > MAX_HISTORY_BYTES:
        problem = (
            f"The history is over the limit of {MAX_HISTORY_BYTES >> 20:,} MiB for an import."
            " Move the whole store with `ctxd backup` instead."
        )
        raise ResourceExhausted("REQUEST_TOO_LARGE", problem, limit=MAX_HISTORY_BYTES)
