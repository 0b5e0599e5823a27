"""The ids of saved output, and how ids and the context tools' replies show in text."""

import re

from ctxd.offload.names import ToolName

# The most bytes that a context tool replies with.
LONGEST_REPLY = 256 * 1024

_ARTIFACT = re.compile(r"a\d{1,15}")
_LINK = re.compile(rb"\]\(context:(a\d{1,15})\)")
_FOOTER = re.compile(rf"^\[({'|'.join(ToolName)}): .*\]\s*\Z", re.MULTILINE)


def artifact_id(digest: bytes) -> str:
    """It follows from the content, so saving is idempotent and an import keeps references."""
    return f"a{int.from_bytes(digest[:6])}"


def is_artifact_id(id: str) -> bool:
    return bool(_ARTIFACT.fullmatch(id))


def bare_id(text: str) -> str:
    """The id in what a model may write for one, such as "context:a12" or the whole link."""
    return text.rpartition("context:")[2].partition(")")[0].strip(" \t\r\n/\"'`[]<>(").lower()


def linked_artifacts(raw: bytes) -> set[str]:
    return {id.decode() for id in _LINK.findall(raw)}


def footer(tool: ToolName, remark: str) -> str:
    """The last line of each reply, by which it is known if it comes back as output."""
    return f"[{tool}: {remark}]"


def replying_tool(text: str) -> str:
    """The context tool that the text is a reply of, if any."""
    found = _FOOTER.search(text[-1000:]) if len(text) <= LONGEST_REPLY else None
    return found[1] if found else ""
