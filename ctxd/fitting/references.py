"""References from the window back to stored history.

`m<node>.<block>` is one block, `m<node>` a whole message, and `h<node>` the history up to and
including a node. The node is the first six bytes of its id, in decimal, which takes fewer tokens.
"""

import re
from typing import NamedTuple

_PREFIX_BYTES = 6
_REFERENCE = re.compile(r"(?P<kind>[mh])(?P<node>\d{1,15})(?:\.(?P<block>\d{1,6}))?")
RECORD_OPENING = "[Earlier history saved to context file](context:"
# It opens a text, or a paragraph of the text that it was joined to.
_RECORD = re.compile(rf"(?:^|\n\n){re.escape(RECORD_OPENING)}(h\d+)\)")


class Reference(NamedTuple):
    # The start of the node's id.
    node: bytes
    block: int | None
    is_history: bool


def message_reference(node: bytes) -> str:
    return f"m{int.from_bytes(node[:_PREFIX_BYTES])}"


def block_reference(node: bytes, block: int) -> str:
    return f"{message_reference(node)}.{block}"


def history_reference(last_node: bytes) -> str:
    return f"h{int.from_bytes(last_node[:_PREFIX_BYTES])}"


def record_reference(text: str) -> Reference | None:
    """What the first record of hidden steps in the text stands for."""
    match = _RECORD.search(text)
    return parse_reference(match[1]) if match else None


def parse_reference(text: str) -> Reference | None:
    match = _REFERENCE.fullmatch(text)
    if not match or int(match["node"]).bit_length() > 8 * _PREFIX_BYTES:
        return None
    block = int(match["block"]) if match["block"] else None
    return Reference(int(match["node"]).to_bytes(_PREFIX_BYTES), block, match["kind"] == "h")
