"""Which reasoning a plan may leave out, and which it must."""

from collections.abc import Iterable
from itertools import chain, compress, count, dropwhile
from operator import is_not

from msgspec.structs import replace

from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan
from ctxd.fitting.view import View
from ctxd.fitting.viewer import Viewer
from ctxd.messages.frame import Frame
from ctxd.messages.model import Block, Entry, Kind
from ctxd.messages.repair import Item
from ctxd.models.acceptance import Acceptance, Reasoning

# Claude Code puts this in its system prompt, with a value that changes. No model reads it.
_BILLING_HEADER = "x-anthropic-billing-header:"


def without_old_reasoning(viewer: Viewer, plan: Plan, recent: int) -> Plan:
    """Without that of earlier turns, up to the entry `recent`, where the model allows it."""
    history, opened = viewer.history, viewer.history.turn_opened
    if opened is None or viewer.accepted.reasoning is not Reasoning.OPTIONAL:
        return plan
    before = min(opened, recent)
    start = max(plan.reasoning_from, plan.first_shown(history))
    sealed = (index for index in range(start, before) if _has_sealed_signature(history, index))
    if (first := next(sealed, None)) is not None:
        before = max((index for index in history.turns if index < first), default=0)
    return replace(plan, reasoning_from=max(plan.reasoning_from, before))


def without_any_reasoning(viewer: Viewer, plan: Plan) -> Plan:
    """The last resort of a cut."""
    if viewer.frame.manual_thinking or viewer.accepted.reasoning is Reasoning.REQUIRED:
        return plan
    if viewer.accepted.takes_placeholder_signature:
        return as_foreign(plan, viewer.history)
    return replace(plan, reasoning_from=len(viewer.history))


def as_foreign(plan: Plan, history: History) -> Plan:
    """With all reasoning and signatures so far left out for good."""
    return replace(plan, foreign=len(history), reasoning_from=len(history))


def is_foreign(was: Acceptance, now: Acceptance) -> bool:
    """An unknown name may be an alias of the same model, whose reasoning must then stay."""
    return now.checks_signatures and bool(was.maker and now.maker) and was.maker != now.maker


def has_unbound_thinking(view: View, sent: View) -> bool:
    """Whether the view has thinking that follows something other than what was sent before it."""
    if view.frame is not sent.frame and _bound_frame(view.frame) != _bound_frame(sent.frame):
        return _is_signed(view.items)
    same = next(compress(count(), map(is_not, view.segments, sent.segments)), None)
    if same is None:
        return False
    ours, theirs = (chain.from_iterable(s.items for s in v.segments[same:]) for v in (view, sent))
    # `zip` takes from `ours` last, so that nothing is lost from it when `theirs` ends.
    pairs = zip(theirs, ours, strict=False)
    changed = next(dropwhile(lambda pair: _reads_same(pair[0].entry, pair[1].entry), pairs), None)
    if not changed:
        return False
    # Another reply in the place of one that was sent follows the same messages as that did.
    return _is_signed(ours if changed[0].entry.message.from_model else [changed[1], *ours])


def _is_signed(items: Iterable[Item]) -> bool:
    blocks = (block for item in items for block in item.entry.message.blocks)
    return any(block.signature and not block.sealed for block in blocks)


def _has_sealed_signature(history: History, index: int) -> bool:
    return any(b.sealed and not b.compacts for b in history.entries[index].message.blocks)


def _reads_same(first: Entry, second: Entry) -> bool:
    """An identity leaves out the reminders that hosts add for one turn."""
    return first is second or (
        first.identity == second.identity and _passing(first) == _passing(second)
    )


def _passing(entry: Entry) -> list[str]:
    return [block.text for block in entry.message.blocks if block.ephemeral]


def _bound_frame(frame: Frame) -> object:
    blocks = (block for message in frame.system for block in message.blocks)
    tools = (tool for tool in frame.tools if not tool.definition.get("defer_loading"))
    return (
        [block.text for block in blocks if not _is_billing_header(block)],
        [(tool.name, tool.description, tool.parameters) for tool in tools],
    )


def _is_billing_header(block: Block) -> bool:
    return block.kind is Kind.TEXT and block.text.startswith(_BILLING_HEADER)
