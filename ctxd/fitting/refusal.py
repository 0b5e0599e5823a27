"""Says what cannot fit, and by how much."""

from ctxd.errors import CannotFit
from ctxd.fitting.goal import Goal
from ctxd.fitting.view import View


def cannot_fit(view: View, goal: Goal) -> CannotFit:
    needed = view.tokens + goal.budget - goal.allowance
    pieces = view.pieces()
    sizes = [(tokens, item.source) for item, tokens in pieces]
    tokens, source = max(sizes, default=(0, -1))
    details = {"needed": needed, "budget": goal.budget, "excess": needed - goal.budget}
    advice = "Use a larger window"
    if view.frame_cost.tokens >= tokens:
        largest = f"the system prompt and tools, with {view.frame_cost.tokens:,}"
    elif source < 0:
        largest, advice = f"a pin, with {tokens:,}", advice + ", or unpin it"
    else:
        details["message_index"] = index = source + len(view.frame.leading)
        largest = f"{view.frame.dialect.history_key}[{index}], with {tokens:,}"
        is_users = any(item.source == source and item.entry.message.from_user for item, _ in pieces)
        advice += ", or set shorten_user_text" * (is_users and not goal.policy.shorten_user_text)
    problem = (
        f"What must stay takes {needed:,} tokens, {needed - goal.budget:,} over the budget of"
        f" {goal.budget:,}. Its largest part is {largest}. {advice}."
    )
    return CannotFit("CANNOT_FIT", problem, **details)
