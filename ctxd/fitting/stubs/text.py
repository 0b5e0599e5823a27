"""The text that stands for an output, an image or an argument that has left the window."""

import re
from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from ctxd.errors import InvalidArgument
from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.file_use import Access
from ctxd.fitting.previews import PREVIEW_CHARACTERS, ends, preview
from ctxd.fitting.stubs.pasted import around_pastes
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Kind, Origin
from ctxd.messages.quoting import one_line
from ctxd.messages.text_calls import arguments_of

READ_TOOL = "context_read"
_READ_AGAIN = " Unless it is quoted below, read the file again if you need it."
_CALL_AGAIN = " To see it, repeat the call if that is safe."
_CALL_FOR_LESS = " To see more, repeat the call for a smaller part if that is safe."
_SAVED = re.compile(r"saved to context file\]\(context:([\w.-]+)\)")
# The line that names an error tells more than a closing "1 failed".
_ERROR_LINES = (
    re.compile(r"(?i)(error|exception|fatal|panic)\b[^:]{0,20}: "),
    re.compile(r"(?i)(error|exception|fail(ed|ure)?|fatal|panic(ked)?|denied)\b"),
)
_SPACE = re.compile(r"\s")
_MARKUP_LINE = re.compile(r"</?\w+>(\d*</\w+>)?|\W*")


class Links(Struct, frozen=True):
    """What a stub may promise."""

    # Whether the originals are stored. If not, nothing refers to them.
    stored: bool
    # The name under which the request offers the tool that reads them, if it does.
    read_tool: str = ""

    def pointer(self, description: str, reference: str, size: str) -> str:
        if not self.stored:
            return f"[{description} removed to save space] ({size})"
        hint = f" Open it with {self.read_tool}." if self.read_tool else ""
        return saved_line(description, reference, size) + hint


def saved_line(description: str, reference: str, size: str) -> str:
    label = one_line(description, 120).replace("[", "(").replace("]", ")")
    return f"[{label} saved to context file](context:{reference}) ({size})"


def is_stub(text: str) -> bool:
    """Whether the text already stands for something else."""
    return len(text) < 4 * PREVIEW_CHARACTERS and bool(_SAVED.search(text))


def human_size(size: int) -> str:
    if size < 1024:
        return f"{size}B"
    return f"{size / 1024:.1f}KB" if size < 2**20 else f"{size / 2**20:.1f}MB"


def size_of(block: Block) -> str:
    if block.media:
        return human_size(len(block.media.data) * 3 // 4) if block.media.data else "remote"
    size = human_size(jsonio.utf8_length(block.text))
    return f"{size} and {len(block.attachments)} attached" if block.attachments else size


def shortened(block: Block, reference: str, links: Links, characters: int) -> str:
    """A block cut down to about so many characters. A call's arguments stay valid JSON."""
    if block.kind is Kind.TOOL_CALL:
        pointer = links.pointer("Full arguments", reference, size_of(block))
        return _shortened_arguments(block, pointer, characters)
    if block.kind is Kind.OPAQUE and not block.media:
        return _shortened_structure(
            block, links.pointer("Full text", reference, size_of(block)), characters
        )
    if block.media:
        noun = "Image" if block.kind is Kind.IMAGE else "Attachment"
        return links.pointer(noun, reference, size_of(block))
    if block.origin is Origin.USER and block.kind is Kind.TEXT:
        pointer = links.pointer("Long paste", reference, size_of(block))
        return around_pastes(block.text, pointer, characters) if characters else pointer
    noun = "Full output" if block.kind is Kind.TOOL_RESULT else "Full text"
    pointer = links.pointer(noun, reference, size_of(block))
    is_output = block.kind is Kind.TOOL_RESULT or block.origin is Origin.TOOL
    if is_output and characters and not (links.stored and links.read_tool):
        pointer += _CALL_FOR_LESS
    pointer += _relayed(block)
    shorten = preview if is_output else ends
    return f"{shorten(block.text, characters)}\n{pointer}" if characters else pointer


def output_stub(
    exchange: Exchange, block: Block, reference: str, links: Links, names: list[str], why: str = ""
) -> str:
    """What an old output was, how it ended, and the names in it that show nowhere else."""
    lines = [
        links.pointer("File content" if exchange.read else "Output", reference, size_of(block))
    ]
    if not (why or is_receipt(exchange) or (links.stored and links.read_tool)):
        lines[0] += _READ_AGAIN if exchange.read else _CALL_AGAIN
    if why:
        lines.append(why)
    elif exchange.failed:
        lines.append(f"Failed: {error_line(block.text)}")
    elif is_receipt(exchange):
        opening = block.text.lstrip().partition("\n")[0]
        lines.append(f"Began: {one_line(opening, 100)}")
    elif not exchange.read and (last := _last_line(block.text)):
        lines.append(f"Ended: {last}")
    return "\n".join(lines) + _mentions(names) + _relayed(block)


def is_receipt(exchange: Exchange) -> bool:
    """Whether the output only confirms a change to files, which must not be made twice."""
    return exchange.only_files and any(use.access is not Access.READ for use in exchange.files)


def _relayed(block: Block) -> str:
    """What the user typed inside a block that is otherwise a tool's or the host's."""
    is_inside = block.words and block.origin is not Origin.USER
    return f"\nThe user said: {block.words}" if is_inside else ""


def _mentions(names: Sequence[str]) -> str:
    return f"\nMentions: {', '.join(names)}" if names else ""


def error_line(text: str) -> str:
    lines = text[-4000:].splitlines()
    telling = (line for sign in _ERROR_LINES for line in reversed(lines) if sign.search(line[:300]))
    return one_line(next(telling, ""), 160) or _last_line(text)


def _last_line(text: str) -> str:
    lines = reversed(text[-600:].splitlines())
    return one_line(next((line for line in lines if not _MARKUP_LINE.fullmatch(line)), ""), 100)


def _shortened_structure(block: Block, pointer: str, characters: int) -> str:
    """The block's JSON with its long texts cut. Signatures and encoded data have no spaces."""

    def shorten(value: Any) -> Any:
        if isinstance(value, str) and len(value) > characters + 200 and _SPACE.search(value):
            return f"{preview(value, characters)}\n{pointer}"
        if isinstance(value, dict):
            return {key: shorten(item) for key, item in value.items()}
        return [shorten(item) for item in value] if isinstance(value, list) else value

    try:
        return jsonio.to_text(shorten(jsonio.loads(block.text)))
    except InvalidArgument:
        return f"{preview(block.text, characters)}\n{pointer}"


def _shortened_arguments(call: Block, pointer: str, characters: int) -> str:
    arguments = arguments_of(call)
    if arguments.get("input") is call.text:
        return f"{ends(call.text, characters)}\n{pointer}"
    if not characters:
        return jsonio.to_text({"omitted": pointer})
    pointers = [pointer]

    def shorten(value: Any, depth: int) -> Any:
        if depth > 20:
            value = jsonio.to_text(value)
        if isinstance(value, str) and len(value) > characters + 50:
            return f"{ends(value, characters)}\n{pointers.pop() if pointers else ''}".rstrip()
        if isinstance(value, dict):
            return {key: shorten(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            most = max(3, characters // 40)
            dropped.append(len(value) > most)
            return [shorten(item, depth + 1) for item in value[:most]]
        return value

    dropped: list[bool] = []
    short = shorten(arguments, 0)
    return jsonio.to_text(short | {"omitted": pointer} if pointers and any(dropped) else short)
