"""Makes the plan under which a history fits. A pure function of history, earlier plan and goal.

The rules:
- A plan that fits stays as it is, so that each request extends the last.
- A cut keeps the recent steps, and of all else what is worth its price: see `choice/worth.py`.
- The newest step loses something only if it cannot fit otherwise.
- Pins and what the user typed in the task and the newest message are never cut. If they alone are
  too large, `CannotFit` is raised.
"""

from msgspec.structs import replace

from ctxd.fitting.cut import Cut, loses_a_pin, step_at
from ctxd.fitting.goal import Goal
from ctxd.fitting.plan import Plan
from ctxd.fitting.surplus import start_within_cap, within_caps, without_surplus
from ctxd.fitting.viewer import Viewer

# A budget that has grown by this much is worth a cold cache.
_GROWTH = 1.2


def fits(viewer: Viewer, plan: Plan, goal: Goal) -> bool:
    view = viewer.view(plan)
    return view.size(cautious=goal.cautious) <= goal.allowance and within_caps(view, goal)


def holds(viewer: Viewer, plan: Plan, goal: Goal) -> bool:
    """Whether the plan can stay as it is."""
    return (
        fits(viewer, plan, goal)
        and not loses_a_pin(viewer, plan, goal)
        and not 0 < step_at(viewer, plan.abridged) < viewer.history.newest_answered
        and not _can_restore(viewer, plan, goal)
        and step_at(viewer, goal.hide_before) <= plan.first_shown_step(viewer.history)
    )


def replan(viewer: Viewer, earlier: Plan, goal: Goal, *, by_choice: bool = False) -> Plan:
    """A new plan, for when the earlier one no longer `holds`, or a cut is wanted `by_choice`."""
    plan = earlier.without_recall()
    if _can_restore(viewer, earlier, goal):
        plan = replace(earlier.restored(), requested=earlier.requested)
        summary = goal.summary or earlier.summary
        goal = replace(goal, summary=summary, hide_before=max(goal.hide_before, earlier.requested))
    elif plan.notes != earlier.notes and not fits(viewer, earlier, goal):
        # Dropping what was recalled cools the cache, so cut deep even if that alone is enough.
        by_choice = True
    plan = replace(
        plan, edits={i: edits for i, edits in plan.edits.items() if i not in goal.pinned}
    )
    plan = after_change(
        viewer,
        replace(plan, length=len(viewer.history), budget=goal.budget, economical=goal.economical),
    )
    goal = replace(goal, hide_before=max(goal.hide_before, start_within_cap(viewer, plan, goal)))
    return without_surplus(viewer, Cut(viewer, plan, goal).run(by_choice=by_choice), goal)


def after_change(viewer: Viewer, plan: Plan) -> Plan:
    """The plan as it must be once anything that was already sent has changed."""
    if citing := viewer.history.citing:
        plan = replace(plan, citations_from=citing[-1] + 1)
    if viewer.accepted.binds_thinking:
        return replace(plan, reasoning_from=len(viewer.history))
    return plan


def _can_restore(viewer: Viewer, plan: Plan, goal: Goal) -> bool:
    if goal.economical or not plan.loses_anything:
        return False
    grown, rewound = goal.budget > plan.budget, len(viewer.history) < plan.length
    if plan.economical or (grown and goal.budget >= _GROWTH * plan.budget):
        return True
    if (grown or rewound) and not plan.requested and viewer.whole_tokens() <= goal.allowance:
        return fits(viewer, plan.restored(), goal)
    return False
