"""Goes back to the plan before a cut, and forward again."""

from typing import TYPE_CHECKING

from msgspec import Struct, msgpack
from msgspec.structs import replace

from ctxd.conversations.goals import present_outcome
from ctxd.conversations.snapshot import Snapshot
from ctxd.conversations.state import Event
from ctxd.conversations.stored_plans import read_plan
from ctxd.conversations.transition import Transition
from ctxd.errors import Aborted, FailedPrecondition
from ctxd.fitting.plan import Plan
from ctxd.fitting.planner import after_change
from ctxd.store import conversations as stored
from ctxd.store import plans
from ctxd.store.plans import FIRST_PLAN, PlanHeader

if TYPE_CHECKING:
    from sqlalchemy import Connection

# The revision, and the window's tokens.
Result = tuple[Transition | None, tuple[int, int]]
# How many revisions back a repeated request is recognised.
_RECENT = 100


class Undone(Struct, frozen=True):
    """The detail of an UNDO revision, and of the REDO that takes it back."""

    # The revision of the cut, and the id of the plan that was left.
    cut: int
    plan: int
    # The undo directly before this one, which can be taken back next.
    earlier: int


def undo(snapshot: Snapshot, request_id: str, cut: int = 0) -> Result:
    parent = snapshot.plan_header.parent
    with snapshot.database.reading() as connection:
        if _is_repeated(connection, snapshot, request_id):
            return None, (snapshot.revision, present_outcome(snapshot).tokens)
        if parent is None:
            raise FailedPrecondition("NOTHING_TO_UNDO", "There is no cut or condensation to undo.")
        last = cut_to_undo(connection, snapshot)
        undone = Undone(last, snapshot.state.plan, _open_undo(connection, snapshot))
        found = _on_branch(connection, snapshot, parent)
    _require(cut, undone)
    return _adopted(snapshot, Event.UNDO, found or (Plan(), FIRST_PLAN), undone, request_id)


def redo(snapshot: Snapshot, request_id: str, cut: int = 0) -> Result:
    with snapshot.database.reading() as connection:
        if _is_repeated(connection, snapshot, request_id):
            return None, (snapshot.revision, present_outcome(snapshot).tokens)
        redoable = _redoable(connection, snapshot)
    if not redoable:
        problem = "There is no undo to take back, or the window has changed since it."
        raise FailedPrecondition("NOTHING_TO_REDO", problem)
    undone, found = redoable
    _require(cut, undone)
    return _adopted(snapshot, Event.REDO, found, undone, request_id)


def cut_to_undo(connection: "Connection", snapshot: Snapshot) -> int:
    """Its revision, or zero."""
    parent = snapshot.plan_header.parent
    return 0 if parent is None else plans.first_after(connection, snapshot.key, parent)


def cut_to_redo(connection: "Connection", snapshot: Snapshot) -> int:
    redoable = _redoable(connection, snapshot)
    return redoable[0].cut if redoable else 0


def undone_cuts(connection: "Connection", snapshot: Snapshot) -> list[int]:
    cuts: set[int] = set()
    for revision in stored.revisions_of(connection, snapshot.key, Event.UNDO, Event.REDO):
        if undone := _detail(revision):
            (cuts.add if revision.kind == Event.UNDO else cuts.discard)(undone.cut)
    return sorted(cuts)


def _detail(revision: stored.Revision | None) -> Undone | None:
    """Older versions stored none."""
    if not revision or revision.kind not in (Event.UNDO, Event.REDO):
        return None
    undone: Undone | None = msgpack.decode(revision.detail, type=Undone | None)
    return undone


def _open_undo(connection: "Connection", snapshot: Snapshot) -> int:
    """The revision of the undo that a redo would take back, or zero."""
    revision = stored.read_revision(connection, snapshot.key, snapshot.state.plan)
    if not (revision and (undone := _detail(revision))):
        return 0
    return revision.revision if revision.kind == Event.UNDO else undone.earlier


def _redoable(
    connection: "Connection", snapshot: Snapshot
) -> tuple[Undone, tuple[Plan, PlanHeader]] | None:
    number = _open_undo(connection, snapshot)
    undone = _detail(stored.read_revision(connection, snapshot.key, number))
    found = _on_branch(connection, snapshot, undone.plan) if undone else None
    return (undone, found) if undone and found else None


def _on_branch(
    connection: "Connection", snapshot: Snapshot, id: int
) -> tuple[Plan, PlanHeader] | None:
    """A stored plan, if it suits the history as it is now."""
    history = snapshot.history
    plan, header, _ = read_plan(connection, snapshot.key, id, snapshot.properties.pins)
    is_anchored = not header.reach or history.has(header.reach - 1, header.anchor)
    return (plan, header) if is_anchored and history.starts_step(plan.hidden) else None


def _is_repeated(connection: "Connection", snapshot: Snapshot, request_id: str) -> bool:
    since = snapshot.revision - _RECENT
    return bool(request_id) and stored.has_request(connection, snapshot.key, request_id, since)


def _require(cut: int, undone: Undone) -> None:
    if cut and cut != undone.cut:
        problem = "The window has changed, so another cut is next. Nothing was done."
        raise Aborted("OTHER_CUT", problem, revision=undone.cut)


def _adopted(
    snapshot: Snapshot,
    event: Event,
    found: tuple[Plan, PlanHeader],
    undone: Undone,
    request_id: str,
) -> Result:
    (plan, header), foreign = found, snapshot.plan.foreign
    plan = replace(plan, foreign=foreign, reasoning_from=max(foreign, plan.reasoning_from))
    after = replace(snapshot, plan=after_change(snapshot.viewer(), plan))
    transition = Transition(event, snapshot, after, undone, resumes=header, request_id=request_id)
    tokens = present_outcome(replace(after, state=transition.state)).tokens
    return transition, (transition.revision, tokens)
