"""Tells whether a tool asks the user, so that its result is what they said."""

import re
from functools import lru_cache
from typing import Any

from ctxd.messages.model import Json
from ctxd.messages.origin.hosts import Host

_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PEOPLE = frozenset(("user", "human", "operator", "customer", "person", "owner"))
_ASKING = frozenset(
    {
        *("ask", "consult", "prompt", "talk", "wait", "await", "question", "questions", "input"),
        *("confirm", "confirmation", "approval", "choice", "reply", "answer", "decision"),
    }
)
_ONLY_ASKING = frozenset(("clarify", "clarification", "clarifying", "elicit", "elicitation"))
_HELP = frozenset(("assistance", "help", "review", "feedback"))
# Tools that hand the work or a message to the user, who may or may not reply.
_HANDS_OVER = re.compile(r"(?i)finish|complet|done|final|submit|plan|respond|user|human")
_LOOKS_UP = re.compile(r"(?i)get|list|read|find|search|fetch|lookup")
_FILLERS = frozenset(["request", "get", "for", "a", "multiple", "followup", "follow", "up", "tool"])
_QUESTION_KEYS = ("question", "questions", "prompt", "message", "query", "text", "input")
_CHOICE_KEYS = frozenset(("options", "choices", "suggestions", "follow_up"))
_OTHER_KEYS = frozenset(
    ("action", "summary", "header", "title", "context", "default", "reason", "type")
)


def asks_user(tool: str, arguments: Json, host: Host) -> bool:
    says_so, words = _read_name(tool[-200:], host)
    if says_so:
        return True
    if not arguments.keys() <= {*_QUESTION_KEYS, *_CHOICE_KEYS, *_OTHER_KEYS}:
        return False
    # `ask_docs` asks something else, and so does an `ask_question` that takes a repository.
    offers_choices = "question" in arguments and bool(arguments.keys() & _CHOICE_KEYS)
    asking = _ASKING | {"feedback"} if arguments else _ASKING
    return offers_choices or (bool(words & asking) and words <= asking | _FILLERS)


@lru_cache(1024)
def _read_name(tool: str, host: Host) -> tuple[bool, frozenset[str]]:
    """Whether the name alone says that the tool asks the user, and the name's words."""
    name = re.split(r"__|[./]", tool)[-1]
    words = frozenset(word.lower() for word in _NAME_WORD.findall(name))
    says_so = (
        host.question_tool.fullmatch(name)
        or host.question_tool.fullmatch(tool)
        or words & _ONLY_ASKING
        or (words & _PEOPLE and words & _ASKING)
        or (words & _HELP and words & {"human", "interactive"})
    )
    return bool(says_so), words


def may_reach_user(tool: str, arguments: Json) -> bool:
    """Whether its result is the user's answer, if the result says so itself."""
    if "command" in arguments or _LOOKS_UP.match(tool):
        return False
    return not tool or bool(_HANDS_OVER.search(tool) or arguments.keys() & _QUESTION_KEYS[:2])


def question_in(arguments: Json) -> str:
    asked: Any = next(filter(None, map(arguments.get, _QUESTION_KEYS)), "")
    each = asked if isinstance(asked, list) else [asked]
    texts = (one.get("question") if isinstance(one, dict) else one for one in each)
    return " ".join(text for text in texts if isinstance(text, str))
