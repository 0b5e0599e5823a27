"""Says what cannot fit, by how much, why the budget is what it is, and what would help."""

from collections.abc import Iterator

from ctxd.errors import CannotFit
from ctxd.fitting.goal import Goal
from ctxd.fitting.view import View
from ctxd.messages import jsonio
from ctxd.messages.quoting import one_line
from ctxd.models.budget import DEFAULT_RESERVE, Budget
from ctxd.tokens.tokenizer import Tokenizer

_TOOLS_NAMED = 3


def cannot_fit(view: View, goal: Goal, tokenizer: Tokenizer) -> CannotFit:
    needed = view.tokens + goal.budget - goal.allowance
    excess = needed - goal.budget
    details: dict[str, int | str] = {"needed": needed, "budget": goal.budget, "excess": excess}
    pieces, frame = view.pieces(), view.frame_cost
    tokens, source = max(((tokens, item.source) for item, tokens in pieces), default=(0, -1))
    if frame.tools >= max(tokens, frame.system):
        costliest = ", ".join(_costliest_tools(view, tokenizer))
        largest = f"the {len(view.frame.tools):,} tools, with {frame.tools:,}; the costliest are"
        largest, cure = f"{largest} {costliest}", "Offer fewer tools"
    elif frame.tokens >= tokens:
        largest = f"the system prompt and tools, with {frame.tokens:,}"
        cure = "Shorten the system prompt"
    elif source < 0 or source in goal.pinned:
        largest, cure = f"a pin, with {tokens:,}", "Unpin it"
    else:
        is_users = any(item.source == source and item.entry.message.from_user for item, _ in pieces)
        may_shorten = is_users and not goal.policy.shorten_user_text
        cure = "Set shorten_user_text to true" if may_shorten else "Send less"
        largest = f"{view.frame.dialect.history_key}[{source + len(view.frame.leading)}]"
        largest += f", with {tokens:,}"
    if source >= 0 and tokens > frame.tokens:
        details["message_index"] = source + len(view.frame.leading)
    details["limited_by"], why, more = _limit(goal.limits, excess)
    problem = (
        f"What must stay takes {needed:,} tokens, {excess:,} over the budget of {goal.budget:,}"
        f"{why}. Its largest part is {largest}. {cure}, or {more}."
    )
    return CannotFit("CANNOT_FIT", problem, **details)


def _limit(budget: Budget | None, excess: int) -> tuple[str, str, str]:
    """What has set the budget: a key, words on it, and how to raise it."""
    if budget and budget.is_learned:
        reset = "forget that with reset_learning() or `ctxd conversations reset-learning`"
        return "learned_limit", ", which was learned from an overflow error", reset
    if budget and budget.set_by == "budget":
        return "budget", ", which the call gave", "raise `budget`"
    if budget and budget.set_by:
        raising = f"raise {budget.set_by} in the settings"
        return "size_policy", ", which the size policy sets", raising
    if budget and budget.is_guess:
        why = ", which is a guess since the model is unknown"
        return "guessed_window", why, "give its window in the call or the settings"
    if budget and budget.reserve - excess >= DEFAULT_RESERVE:
        why = f", which leaves {budget.reserve:,} for the reply"
        return "max_output", why, "lower the maximum output"
    return "window", "", "use a larger window"


def _costliest_tools(view: View, tokenizer: Tokenizer) -> Iterator[str]:
    tools = view.frame.tools
    sizes = tokenizer.count_many([jsonio.to_text(tool.definition) for tool in tools])
    costliest = sorted(zip(sizes, (tool.name for tool in tools), strict=True), reverse=True)
    for size, name in costliest[:_TOOLS_NAMED]:
        yield f"{one_line(name, 64) or 'one with no name'} (about {size:,})"
