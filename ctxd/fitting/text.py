"""Fits terminal or log text by lines and tokens, keeping the newest."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from ctxd.errors import CannotFit
from ctxd.models.budget import Budget
from ctxd.settings.size import SizeMode, TextPolicy

Count = Callable[[str], int]

# A line cut to fewer characters than this would say nothing.
_LEAST_LINE_LENGTH = 16


class Reason(StrEnum):
    NONE = "none"
    TOKEN_LIMIT = "token_limit"
    LINE_LIMIT = "line_limit"
    MODEL_LIMIT = "model_limit"
    USER_LIMIT = "user_limit"


class Header(NamedTuple):
    system_prompt: str = ""
    working_directory: str = ""
    privilege_level: str = ""

    def text(self, policy: TextPolicy) -> str:
        parts = (
            (policy.include_system_prompt, "", self.system_prompt),
            (policy.include_working_directory, "Working directory: ", self.working_directory),
            (policy.include_privilege_level, "Privilege level: ", self.privilege_level),
        )
        # A folder's name may hold a line break, and must not pass for another line of the header.
        lines = [
            label + (" ".join(value.splitlines()) if label else value)
            for included, label, value in parts
            if included and value
        ]
        return "\n".join(lines) + "\n\n" if lines else ""


class FittedText(Struct, frozen=True):
    text: str
    reason: Reason
    original_tokens: int
    kept_tokens: int
    original_lines: int
    kept_lines: int
    token_limit: int


def fit_text(
    text: str, header: Header, policy: TextPolicy, budget: Budget, count: Count
) -> FittedText:
    """`budget` is the model's own, before any policy."""
    head = header.text(policy)
    limit, reason = _token_limit(policy, budget)
    tokens, lines = count(head + text), _line_count(text)
    most_lines = min(policy.max_lines or lines, lines)
    if not policy.truncate or (tokens <= limit and lines == most_lines):
        return FittedText(head + text, Reason.NONE, tokens, tokens, lines, lines, limit)
    if (needed := count(head)) > limit:
        problem = (
            f"The header takes {needed:,} tokens, and the limit is {limit:,}. Raise the limit."
        )
        raise CannotFit("CANNOT_FIT", problem, needed=needed, budget=limit)

    def framed(kept: str) -> str:
        omitted = lines - _line_count(kept)
        plural = "" if omitted == 1 else "s"
        return head + (f"[{omitted} earlier line{plural} omitted]\n" if omitted else "") + kept

    def fits(kept: str) -> bool:
        return count(framed(kept)) <= limit

    whole = _greatest(most_lines, lambda number: fits(_last_lines(text, number)))
    kept = _last_lines(text, whole)
    least = min(max(policy.min_lines, 1), most_lines)
    if whole == most_lines:
        reason = Reason.LINE_LIMIT
    elif whole < least or not kept.strip():
        wanted = _last_lines(text, max(least, whole + 1))
        shortened = _shortened(wanted, fits)
        kept = shortened if shortened.strip() else ""
    if kept:
        fitted = framed(kept)
    else:
        # With so little room, the end of the text is worth more than a note on the rest.
        kept = _end(text, lambda end: count(head + end) <= limit)
        kept = _last_lines(kept, most_lines)
        fitted = head + kept if count(head + kept) <= limit else head
    return FittedText(fitted, reason, tokens, count(fitted), lines, _line_count(kept), limit)


def _token_limit(policy: TextPolicy, budget: Budget) -> tuple[int, Reason]:
    target = policy.target(budget.window)
    if budget.tokens < target:
        return budget.tokens, Reason.MODEL_LIMIT
    is_chosen = policy.mode in (SizeMode.FIXED, SizeMode.PERCENTAGE)
    is_chosen = is_chosen and policy.wanted(budget.window) <= target
    return target, Reason.USER_LIMIT if is_chosen else Reason.TOKEN_LIMIT


def _shortened(text: str, fits: Callable[[str], bool]) -> str:
    """As many of the last lines as can show, the long ones cut to one length. Empty if none can."""
    lines = text.removesuffix("\n").split("\n")
    ending = "\n" if text.endswith("\n") else ""

    def cut(number: int, length: int) -> str:
        ends = (s if len(s) <= length else "…" + s[len(s) - length :] for s in lines[-number:])
        return "\n".join(ends) + ending

    number = _greatest(len(lines), lambda number: fits(cut(number, _LEAST_LINE_LENGTH)))
    if not number:
        return ""
    spare = max(map(len, lines))
    extra = _greatest(spare, lambda extra: fits(cut(number, _LEAST_LINE_LENGTH + extra)))
    return cut(number, _LEAST_LINE_LENGTH + extra)


def _end(text: str, fits: Callable[[str], bool]) -> str:
    return text[len(text) - _greatest(len(text), lambda length: fits(text[-length:])) :]


def _greatest(most: int, fits: Callable[[int], bool]) -> int:
    """The greatest number up to `most` that fits, or 0. It works up from 1, since what is kept is
    small beside the text, and returns only a number that it has tried."""
    low, high = 0, most + 1
    while high - low > 1:
        middle = min(4 * low + 1, most) if high > most else (low + high) // 2
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low


def _line_count(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def _last_lines(text: str, number: int) -> str:
    start = len(text)
    for _ in range(number):
        start = text.rfind("\n", 0, max(start - 1, 0)) + 1
    return text[start:]
