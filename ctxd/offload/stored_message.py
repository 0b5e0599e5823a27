"""Offloads a stored message on request. It is in the store already, so only the plan changes."""

from msgspec.structs import replace

from ctxd.conversations.goals import goal_of
from ctxd.conversations.pins import message_index
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.transition import CutStatistic, Transition
from ctxd.errors import FailedPrecondition
from ctxd.fitting.plan import Edit, Loss
from ctxd.fitting.planner import after_change
from ctxd.fitting.references import block_reference, message_reference
from ctxd.fitting.stubs.text import is_stub, shortened
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Kind
from ctxd.offload.ids import bare_id
from ctxd.offload.library import not_found, reference_in


def offload_message(
    snapshot: Snapshot, message: str | int
) -> tuple[Transition | None, tuple[str, int]]:
    """Gives the id of the original, and the tokens saved."""
    message = message if isinstance(message, int) else bare_id(message)
    index, history, plan = message_index(snapshot, message), snapshot.history, snapshot.plan
    only = None if isinstance(message, int) else reference_in(message).block
    node, blocks = history.ids[index], history.entries[index].message.blocks
    id = message_reference(node) if only is None else block_reference(node, only)
    if only is not None and only >= len(blocks):
        raise not_found(id)
    _, goal = goal_of(snapshot, snapshot.target())
    chosen = {at: block for at, block in enumerate(blocks) if only in (None, at)}
    is_newest_spoken = index in history.spoken[-1:] and any(b.words for b in chosen.values())
    if index in goal.pinned or index in history.span(0) or is_newest_spoken:
        problem = "A pinned message, the task and the user's newest message stay word for word."
        raise FailedPrecondition("MESSAGE_PROTECTED", problem)
    characters = snapshot.configuration().settings.offload.preview_characters
    edits = {}
    for position, block in chosen.items():
        if snapshot.shows(index, position) and _has_a_stub(block):
            text = shortened(block, block_reference(node, position), goal.links, characters)
            if block.media or block.attachments or len(text) < len(block.text):
                edits[position] = Edit(Loss.OFFLOADED, jsonio.utf8(text))
    if not edits:
        return None, (id, 0)
    # With the present budget in the plan, the planner will not restore what is taken here.
    all_edits = plan.edits | {index: plan.edits.get(index, {}) | edits}
    changed = replace(plan, edits=all_edits, budget=goal.budget, length=len(history))
    viewer, before = snapshot.viewer(), snapshot.view().tokens
    changed = after_change(viewer, changed)
    saved = max(0, before - viewer.view(changed).tokens)
    after, cut = replace(snapshot, plan=changed), CutStatistic("offload", saved)
    return Transition(Event.OFFLOAD, snapshot, after, cut=cut), (id, saved)


def _has_a_stub(block: Block) -> bool:
    is_fixed = block.kind is Kind.REASONING or (block.kind is Kind.OPAQUE and not block.media)
    return not (is_fixed or block.loads or block.ephemeral or is_stub(block.text))
