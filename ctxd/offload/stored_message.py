"""Offloads a stored message on request. It is in the store already, so only the plan changes."""

from msgspec.structs import replace

from ctxd.conversations.pins import message_index
from ctxd.conversations.session import Session
from ctxd.conversations.state import Event
from ctxd.conversations.turns import goal_of
from ctxd.errors import FailedPrecondition
from ctxd.fitting.plan import Edit, Loss
from ctxd.fitting.planner import after_change
from ctxd.fitting.references import block_reference, message_reference
from ctxd.fitting.stubs.text import is_stub, shortened
from ctxd.messages import jsonio
from ctxd.messages.model import Block, Kind
from ctxd.offload.ids import bare_id
from ctxd.offload.library import not_found, reference_in
from ctxd.store import statistics


def offload_message(session: Session, message: str | int) -> tuple[str, int]:
    """The id of the original, and the tokens saved."""
    message = message if isinstance(message, int) else bare_id(message)
    index, history, plan = message_index(session, message), session.history, session.plan
    only = None if isinstance(message, int) else reference_in(message).block
    node, blocks = history.ids[index], history.entries[index].message.blocks
    id = message_reference(node) if only is None else block_reference(node, only)
    if only is not None and only >= len(blocks):
        raise not_found(id)
    _, goal = goal_of(session, session.target())
    chosen = {at: block for at, block in enumerate(blocks) if only in (None, at)}
    is_newest_spoken = index in history.spoken[-1:] and any(b.words for b in chosen.values())
    if index in goal.pinned or index in history.span(0) or is_newest_spoken:
        problem = "A pinned message, the task and the user's newest message stay word for word."
        raise FailedPrecondition("MESSAGE_PROTECTED", problem)
    characters = session.configuration().settings.offload.preview_characters
    edits = {}
    for position, block in chosen.items():
        if session.shows(index, position) and _has_a_stub(block):
            text = shortened(block, block_reference(node, position), goal.links, characters)
            if block.media or block.attachments or len(text) < len(block.text):
                edits[position] = Edit(Loss.OFFLOADED, jsonio.utf8(text))
    if not edits:
        return id, 0
    # Under the budget that it names, the planner leaves a plan as it is.
    all_edits = plan.edits | {index: plan.edits.get(index, {}) | edits}
    changed = replace(plan, edits=all_edits, budget=goal.budget, length=len(history))
    viewer, before = session.viewer(), session.view().tokens
    changed = after_change(viewer, changed)
    saved = max(0, before - viewer.view(changed).tokens)
    session.commit(
        Event.OFFLOAD,
        state=replace(session.state, epoch=session.state.epoch + 1),
        plan=changed,
        undone_by=session.state.plan,
        writes=[lambda to: statistics.record(to, session.tenant, "offload", saved)],
    )
    return id, saved


def _has_a_stub(block: Block) -> bool:
    is_fixed = block.kind is Kind.REASONING or (block.kind is Kind.OPAQUE and not block.media)
    return not (is_fixed or block.loads or block.ephemeral or is_stub(block.text))
