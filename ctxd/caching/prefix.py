"""Where a request parts from the one before it, as the provider's cache sees them."""

from enum import StrEnum
from os.path import commonprefix

from msgspec import Struct

from ctxd.fitting.view import View
from ctxd.messages import jsonio
from ctxd.messages.frame import Frame, Tool, is_billing_header
from ctxd.messages.repair import Item

# Places in a request before its first entry, in the order in which the provider reads them.
TOOLS, SYSTEM = -2, -1
_MOST_NAME = 64


class Cause(StrEnum):
    """Why tokens that were sent before are not read from the cache."""

    MODEL = "model"
    PAUSE = "pause"
    TOOLS = "tools"
    SYSTEM = "system"
    SETTINGS = "settings"
    MESSAGE = "message"
    REASONING = "reasoning"
    CUT = "cut"
    UNMARKED = "unmarked"
    PROVIDER = "provider"


class Parting(Struct, frozen=True):
    # The tokens before it.
    tokens: int
    # None if the request only extends the earlier one. MESSAGE is for any entry that differs.
    cause: Cause | None = None
    # For MESSAGE and REASONING: the earlier view's item.
    item: int = 0
    # It never quotes a prompt or a message, since it is stored where no redaction looks.
    place: str = ""


def parting(view: View, earlier: View) -> Parting:
    if view.frame is not earlier.frame and (found := _in_frame(view.frame, earlier)):
        return found
    same = view.agreement(earlier)
    lapsed = view.first_lapsed(earlier)
    if lapsed is not None and lapsed < same:
        return Parting(earlier.tokens_in(lapsed), Cause.REASONING, lapsed)
    if same < len(earlier.items):
        opens_alike = same < len(view.items) and _opening(view, same) == _opening(earlier, same)
        tokens = earlier.tokens_before_joined(same) if opens_alike else earlier.tokens_in(same)
        return Parting(tokens, Cause.MESSAGE, same)
    return Parting(earlier.tokens)


def system_tokens(view: View, characters: int) -> int:
    """About how many tokens the frame has up to a character of its system prompt."""
    cost, length = view.frame_cost, len(_system_text(view.frame))
    if characters >= length:
        return cost.tokens
    return cost.tools + cost.system * characters // length


def prompt_length(text: str) -> int:
    return 0 if is_billing_header(text) else len(text)


def _opening(view: View, index: int) -> bytes:
    item: Item = view.items[index]
    return (item.pieces[0] if item.pieces else item).entry.identity


def _in_frame(new: Frame, earlier: View) -> Parting | None:
    old = earlier.frame
    if place := _tool_change(new.tools, old.tools):
        return Parting(0, Cause.TOOLS, place=place)
    now, before = _system_text(new), _system_text(old)
    if now != before:
        same = commonprefix([now, before])  # noqa: RUF071
        line, column = same.count("\n") + 1, len(same) - same.rfind("\n")
        tokens = min(system_tokens(earlier, len(same)), earlier.frame_cost.tokens - 1)
        return Parting(tokens, Cause.SYSTEM, place=f"line {line:,}, column {column:,}")
    ours, theirs = new.settings, old.settings
    if ours.response != theirs.response:
        return Parting(earlier.frame_cost.tools, Cause.SETTINGS, place="the response's schema")
    if (ours.choice, ours.chosen) != (theirs.choice, theirs.chosen):
        return Parting(earlier.frame_cost.tokens, Cause.SETTINGS, place="the choice of tool")
    if ours.thinking != theirs.thinking:
        return Parting(earlier.frame_cost.tokens, Cause.SETTINGS, place="the kind of thinking")
    return None


def _system_text(frame: Frame) -> str:
    texts = (block.text for message in frame.system for block in message.blocks)
    return "".join(filter(prompt_length, texts))


def _tool_change(new: tuple[Tool, ...], old: tuple[Tool, ...]) -> str:
    ours, theirs = _shown(new), _shown(old)
    changes = (
        *((name, "was added") for name in ours if name not in theirs),
        *((name, "was removed") for name in theirs if name not in ours),
        *((name, "has moved") for name, other in zip(ours, theirs, strict=False) if name != other),
        *((name, "has changed") for name in ours if ours[name] != theirs.get(name)),
    )
    return next((f'"{jsonio.well_formed(n[:_MOST_NAME])}" {how}' for n, how in changes), "")


def _shown(tools: tuple[Tool, ...]) -> dict[str, tuple[str, bytes]]:
    """As JSON, since the order of a schema's keys is part of the prompt."""
    return {
        tool.name or str(tool.definition.get("type")): (
            tool.description,
            jsonio.dumps(tool.parameters),
        )
        for tool in tools
        if not tool.definition.get("defer_loading")
    }
