"""Recall's part in a conversation's turn."""

from ctxd.conversations.advisers import Adviser, PendingTurn
from ctxd.conversations.snapshot import Snapshot
from ctxd.fitting.goal import Goal
from ctxd.fitting.recalling import Offer
from ctxd.offload.recall.recaller import Recaller


class RecallAdviser(Adviser):
    def after_loss(self, pending: PendingTurn, goal: Goal) -> Offer | None:
        if not pending.target.configuration.settings.fitting.recall:
            return None
        viewer = pending.snapshot.viewer(pending.target)
        return recaller_of(pending.snapshot).offer(viewer, pending.plan, goal)


def recaller_of(snapshot: Snapshot) -> Recaller:
    """A redaction reloads the snapshot, so no index outlives the text that it was made from."""
    return snapshot.memo(Recaller, Recaller)
