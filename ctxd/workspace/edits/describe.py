"""Says in words what an edit did, and when."""

import re
from enum import StrEnum
from typing import NamedTuple

from ctxd.workspace.edits.history import RecentEdit
from ctxd.workspace.text import counted, difference


class Kind(StrEnum):
    INSERT = "insert"
    DELETE = "delete"
    REPLACE = "replace"
    FORMAT = "format"


class Description(NamedTuple):
    kind: Kind
    words: str
    # The new lines, or the old ones if none are left.
    code: str


# The first row whose patterns are all in the inserted text describes it.
_INSERTIONS = [
    (words, [re.compile(pattern, re.MULTILINE) for pattern in patterns])
    for words, *patterns in (
        ("Added error handling with try/catch block", r"\btry\b", r"\b(catch|except)\b"),
        ("Added async/await code", r"\b(async|await)\b"),
        ("Added new class", r"\A\s*(export |default |public |abstract |final )*class +\w"),
        ("Added new function", r"\bfunction\b[ *]*\w* ?[(<]|\b(def|fn|func) +[\w(]|=>"),
        ("Added new class", r"\bclass +\w"),
        ("Added import statement", r"\bimport +\S|^#include\b|^use +\w+::"),
        ("Added type definition", r"\b(interface|type|struct|enum) +\w+ *([={<]|extends|struct)"),
        ("Added comments/documentation", r'(^|\s)(//|/\*|# |""")'),
    )
]
_OPENS_COMMENT = re.compile(r"\s*(//|/\*|# |#$|$)")
_COMMENT_LINE = re.compile(rf"{_OPENS_COMMENT.pattern}|\s*\*([ /]|$)")
_WORD = re.compile(r"\w*")
_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"))


def describe(edit: RecentEdit) -> Description:
    old, new = edit.before.text, edit.after.text
    modified = f"Modified {counted(edit.after.count, 'line')} of code"
    if edit.is_format:
        return Description(Kind.FORMAT, "Formatted code", new)
    if not new.strip():
        return Description(
            Kind.DELETE, f"Deleted {counted(edit.before.count, 'line')} of code", old
        )
    if not old.strip():
        inserted = f"Inserted {counted(edit.after.count, 'line')} of code"
        return Description(Kind.INSERT, _recognised(new) or inserted, new)
    start, end, _, new_end = difference(old, new)
    if start == end < new_end:
        # Whole words: "try" typed after "en" is no keyword.
        start -= len(_WORD.findall(new[start::-1])[0][1:])
        new_end += len(_WORD.findall(new[new_end - 1 :])[0][1:])
        words = _recognised(new[start:new_end], head=new[:start].rpartition("\n")[2])
        return Description(Kind.INSERT, words or modified, new)
    return Description(Kind.DELETE if start == new_end < end else Kind.REPLACE, modified, new)


def relative_time(seconds: float) -> str:
    for length, unit in _UNITS:
        if seconds >= length:
            return f"{counted(int(seconds // length), unit)} ago"
    return "just now"


def _recognised(text: str, head: str = "") -> str | None:
    """`head` is what stands before the text on its first line."""
    # The words of a comment are not keywords.
    code = "\n".join(
        part
        for part, line in zip(text.split("\n"), (head + text).split("\n"), strict=True)
        if not (_OPENS_COMMENT.match(part) or _COMMENT_LINE.match(line))
    )
    if not code:
        return _INSERTIONS[-1][0]
    return next(
        (words for words, all_of in _INSERTIONS if all(p.search(code) for p in all_of)), None
    )
