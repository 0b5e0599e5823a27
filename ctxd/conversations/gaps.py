"""Hosts that drop their own oldest messages.

Such a request is aligned with the stored history, which keeps the messages of the gap. If the plan
hides them anyway, nothing changes and the cache stays warm. Otherwise the plan leaves out just what
the host left out, with no record, so a request that fits still comes back as it came.
"""

from msgspec.structs import replace

from ctxd.fitting.history import History
from ctxd.fitting.plan import Plan
from ctxd.models.budget import MAX_TOKENS

# A gap starts no later than this step. Some hosts keep the task and the first reply.
LAST_KEPT_STEP = 2
# With fewer messages after it, a visible gap is taken for an edit, and starts a new branch.
_SHORTEST_WINDOW = 16


def can_bridge(history: History, plan: Plan, gap: range) -> bool:
    """Whether a plan can send the history without the gap."""
    if _is_hidden(plan, gap):
        return True
    task = history.span(0)
    if len(history) - gap.stop < _SHORTEST_WINDOW or 0 < gap.start < task.stop:
        return False
    if gap.stop <= task.stop or history.step_of(gap.stop) == history.newest_step:
        return False
    if gap.start == 0 and history.starts_step(gap.stop):
        return False
    loose = (history.entries[index].message for index in _loose_ends(history, gap))
    newest_said = (index for index in history.spoken[-1:] if index not in task)
    return not any(m.calls or m.results for m in loose) and not any(i in gap for i in newest_said)


def bridged(history: History, plan: Plan, gap: range) -> Plan:
    """The plan for a whole request that has this gap, which may be empty."""
    if not gap:
        return plan.restored() if plan.is_hosts_gap else plan
    if _is_hidden(plan, gap):
        return plan
    hidden = _resumption(history, gap)
    new = replace(
        plan.restored(),
        hidden=hidden,
        spared=tuple(_loose_ends(history, gap)),
        spared_steps=tuple(history.starts[1 : max(1, history.step_of(gap.start))]),
        without_task=gap.start == 0,
        notes=tuple(note for note in plan.notes if note.pin or note.after >= hidden),
        # No larger budget is to bring back what the host dropped.
        budget=MAX_TOKENS,
    )
    if plan.is_hosts_gap:
        edits = {index: own for index, own in plan.edits.items() if index >= hidden}
        new = replace(new, edits=edits, reasoning_from=plan.reasoning_from)
    return plan if new == plan else new


def _is_hidden(plan: Plan, gap: range) -> bool:
    return gap.stop <= plan.hidden and not plan.is_hosts_gap


def _resumption(history: History, gap: range) -> int:
    """The start of the first whole step after the gap."""
    return history.span(history.step_of(gap.stop - 1)).stop


def _loose_ends(history: History, gap: range) -> list[int]:
    """The entries that stay of the steps which the gap cuts through."""
    step = history.step_of(gap.start)
    before = range(history.starts[step], gap.start) if step else ()
    return [*before, *range(gap.stop, _resumption(history, gap))]
