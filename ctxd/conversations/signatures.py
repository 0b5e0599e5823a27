"""Takes out of a pending turn the signed reasoning that its provider would refuse."""

from msgspec.structs import replace

from ctxd.conversations.advisers import PendingTurn
from ctxd.fitting.reasoning import as_foreign, has_unbound_thinking, is_foreign
from ctxd.fitting.view import View
from ctxd.messages.masking import MASK
from ctxd.messages.model import Kind
from ctxd.models.acceptance import acceptance_of


def without_foreign_reasoning(pending: PendingTurn, last_model: str) -> PendingTurn:
    """A provider refuses the reasoning that another has signed, or that a text was erased from."""
    snapshot = pending.snapshot
    new = snapshot.history.entries[pending.first_new :] if snapshot.needles else ()
    is_altered = any(
        block.kind is Kind.REASONING and MASK.decode() in block.text
        for entry in new
        for block in entry.message.blocks
    )
    if not (is_altered or is_foreign(acceptance_of(last_model), pending.target.accepted)):
        return pending
    return replace(pending, plan=as_foreign(pending.plan, snapshot.history))


def without_unbound_thinking(pending: PendingTurn, sent: View | None) -> PendingTurn:
    """Bound thinking is refused once anything before it differs from what was sent."""
    target, snapshot = pending.target, pending.snapshot
    if not (sent and target.accepted.binds_thinking) or target.frame.continues:
        return pending
    if not has_unbound_thinking(snapshot.viewer(target).view(pending.plan), sent):
        return pending
    return replace(pending, plan=as_foreign(pending.plan, snapshot.history))
