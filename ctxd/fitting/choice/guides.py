"""Finds what governs the work: loaded skills, and the plans and checklists that it follows."""

import re
from bisect import bisect_right

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.history import History
from ctxd.fitting.working_set.files import FileInPlay

# The tools that load a skill or a rule, and the one that has a plan approved.
_GUIDING_TOOL = re.compile(
    r"(?i)(?:.*__)?(?:(?:use|load|activate|get|read|fetch)_?)?"
    r"(?:skills?(?:_view)?|rules|instructions|exit_?plan_?mode)"
)
_DOCUMENT = re.compile(r"(?i)\.(?:md|mdx|markdown|txt|rst|adoc|org)$|^[^.]+$")
_GUIDING_PATH = re.compile(
    r"(?i)(?<![a-z])(?:skill\.md|(?:plans?|todos?|checklist|tasks)(?![a-z]))"
)
_OPEN_ITEM = re.compile(r"^[ \t]*+[-*] \[ \] ", re.MULTILINE)
# So many of the user's newest messages, besides the task, can point to a file.
_MESSAGES = 30
_CHARACTERS = 30_000


def loads_a_guide(exchange: Exchange) -> bool:
    return bool(_GUIDING_TOOL.fullmatch(exchange.tool[-60:])) and not exchange.failed


def guide_name(exchange: Exchange) -> str:
    """A guide replaces an earlier one of the same name. There is one plan at a time."""
    is_one_of_many = loads_a_guide(exchange) and "plan" not in exchange.tool.lower()
    return exchange.tool + repr(exchange.arguments) * is_one_of_many


def messages_since(history: History, step: int) -> int:
    """How often the user has written since a step."""
    return len(history.spoken) - bisect_right(history.spoken, history.span(step).stop - 1)


class Requests:
    """What the user has asked for: the task, and the newest messages."""

    def __init__(self, history: History) -> None:
        self._history = history
        task = [index for index in history.spoken[:_MESSAGES] if index in history.span(0)]
        self._words = [
            (history.step_of(index), block.words[:_CHARACTERS])
            for index in sorted({*task, *history.spoken[-_MESSAGES:]}, reverse=True)
            for block in history.entries[index].message.blocks
            if block.words
        ]

    def newest(self) -> list[str]:
        return [words for _, words in self._words[:3]]

    def last_naming(self, file: FileInPlay) -> int | None:
        """The step in which the user last named the file."""
        return next((step for step, words in self._words if file.name in words), None)

    def age_as_guide(self, file: FileInPlay) -> int | None:
        """How often the user has written since the file last governed the work, if it ever did."""
        if not _DOCUMENT.search(file.name):
            return None
        named = self.last_naming(file)
        governs = (
            named is not None
            or _GUIDING_PATH.search("/".join(file.path.split("/")[-2:]))
            or any(_OPEN_ITEM.search(passage.text) for passage in file.known.passages)
        )
        last = max(named or 0, file.touches[-1].step)
        return messages_since(self._history, last) if governs else None
