"""Recall's part in a conversation's turn."""

from collections.abc import Callable
from functools import partial

from ctxd.conversations.advisers import Adviser, PendingTurn
from ctxd.conversations.rehearsal import is_cut_near
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.target import Target
from ctxd.fitting.goal import Goal
from ctxd.fitting.recalling import Offer
from ctxd.offload.recall.recaller import Recaller

# In entries. A search adds fewer itself.
_FEWEST_AHEAD = 4


class RecallAdviser(Adviser):
    def after_loss(self, pending: PendingTurn, goal: Goal) -> Offer | None:
        if not pending.target.configuration.settings.fitting.recall:
            return None
        viewer = pending.snapshot.viewer(pending.target)
        return recaller_of(pending.snapshot).offer(viewer, pending.plan, goal)

    def chore(self, snapshot: Snapshot, target: Target) -> Callable[[], object] | None:
        """Indexing. After a load it waits for a search, since it would read every hidden entry."""
        may_recall = snapshot.plan.loses_anything or is_cut_near(snapshot)
        if not (may_recall and target.configuration.settings.fitting.recall):
            return None
        index, history = recaller_of(snapshot).index, snapshot.history
        backlog = index.backlog(history)
        if backlog < _FEWEST_AHEAD or (history.shelf and backlog == len(history)):
            return None
        return partial(index.advance, history)


def recaller_of(snapshot: Snapshot) -> Recaller:
    """A redaction reloads the snapshot, so no index outlives the text that it was made from."""
    return snapshot.memo(Recaller, Recaller)
