"""Reduces a provider's error to plain words, and reads what each number in it stands for."""

import re
from typing import NamedTuple

# Some servers echo the whole request. What they have to say is at the start or at the end.
_END_LENGTH = 4096
# No model has a limit below this, so a smaller number is an index or a count of something else.
_MIN_LIMIT = 64

_CLEAN_UPS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"https?://[^\s\"'\\]*", " "),
        (r"\\{1,8}u003[cC]|&lt;", "<"),
        (r"\\{1,8}u003[eE]|&gt;", ">"),
        (r"\\{1,8}[nrt]", " "),
        (r"(?<=[a-z])(?=[A-Z][a-z])", " "),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
        (r"(?<![\w.-])(\d{1,4})[kK]\b", r"\g<1>000"),
        # Each field of a JSON body is a sentence of its own.
        (r"[\"'] ?,\s{0,20}\\{0,8}[\"']", ". "),
        (r"[\s\"'’`_\\*]+", " "),
        (r" (?=[:.,])", ""),
    )
]
_ESCAPE = re.compile(r"\\{1,8}u([4-9][0-9a-fA-F]{3})")

# A whole number that is no part of a name, a version, a date or a time.
_NUMBER = re.compile(r"(?<![a-z\d./#-])(?<!\d:)\d{1,9}(?![\d/]|[.:]\d|(?!tokens)[a-z]|-(?!token))")
_CONTEXT = 70
_CLAUSE = re.compile(r"[.;,。,] |\bbut\b|\bwhile\b")

_NEVER = "(?!)"
# (role, what comes just before the number, what comes just after it): either is enough.
_NEIGHBOURS = [
    (role, re.compile(f"(?:{before})$"), re.compile(after))
    for role, before, after in (
        (
            "noise",
            r"(?:\bby|code|status|error|http|\bid|port|line|created|\bat|messages?\[)\W{0,3}",
            r" ?(?:draft|char|bytes|sec|ms\b|pixel|%|bad request|tokens? (?:over|too many))",
        ),
        ("limit", r"(?:>=?|<=?) ?|\[\d, ?", r"(?: tokens?)? max(?:imum)? context"),
        ("output", r"\d \+ ", _NEVER),
        ("size", r"input and [a-z ]{0,12}output tokens\W{1,3}", _NEVER),
        ("limit", _NEVER, r" exceeded(?! \w)"),
        ("size", _NEVER, r"(?: tokens)?\)? ?(?:>|\+ \d)"),
        (
            "output",
            r"(?<!exceeds )(?<!the )\bmax(?: new| output| completion)? tokens"
            r"(?: is too large| is| of)?\W{0,3}|(?<!max )\b(?:completion|output) tokens\W{1,3}",
            r"(?: tokens)? (?:(?:in|for|of) (?:the |your )?)?(?:completion|output|max new)",
        ),
        ("limit", _NEVER, r"[ -]?(?:tokens? )?(?:limit|maximum|context)\b(?!:| is| of)"),
        ("size", _NEVER, r"(?: tokens)? (?:in|from|of) (?:the |your |text |tool |image )"),
    )
]
# Failing those, the last of these words in the number's own clause decides.
_CUES = re.compile(
    r"(?P<limit>(?:max(?:imum)?|limit(?:ed)?|allowed|supports?|accepts?)"
    r"(?: (?:of|for|the|number|allowed|total|input|prompt|request|tokens?|length|size|count))*"
    r"|context|window|n ctx|exceed|than|\bover\b|at most|up to|最大|上限|限制)"
    r"|(?P<size>request|result|contain|\b(?:has|have|got|sent|was|used?|found|keep)\b|given|current"
    r"|count|input|prompt|messages|provided|passed|received|total|actual|too (?:long|large)|当前)"
)
# MiniMax ends its messages with an error code that reads like a limit.
_TRAILING_CODE = "limit (2013)"


class Figures(NamedTuple):
    limit: int | None
    # The size of the request, and of its parts.
    sizes: set[int]
    output: int | None


def plain_words(text: str) -> str:
    """Lower case, with no quotes, escapes or links, and with codes split into their words."""
    if len(text) > 2 * _END_LENGTH:
        text = f"{text[:_END_LENGTH]}x. x{text[-_END_LENGTH:]}"
    text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
    for pattern, replacement in _CLEAN_UPS:
        text = pattern.sub(replacement, text)
    return text.lower().strip()


def read_figures(words: str) -> Figures:
    """The figures of an error that is known to be an overflow."""
    words = words.replace(_TRAILING_CODE, "limit")
    found: dict[str, list[int]] = {"limit": [], "size": [], "output": [], "noise": []}
    for number in _NUMBER.finditer(words):
        before = words[max(number.start() - _CONTEXT, 0) : number.start()]
        role = _role(before, words[number.end() : number.end() + _CONTEXT])
        found[role].append(int(number[0]))
    limits = [number for number in found["limit"] if number >= _MIN_LIMIT]
    sizes, output = set(found["size"]) - {0}, next(iter(found["output"]), None)
    sizes = sizes - {output} or sizes
    if len(set(limits)) == 2 and not sizes and not output:
        # Both read like limits, but in an overflow the larger one is the request.
        return Figures(min(limits), {max(limits)}, None)
    return Figures(next(iter(limits), None), sizes, output)


def _role(before: str, after: str) -> str:
    for role, precedes, follows in _NEIGHBOURS:
        if precedes.search(before) or follows.match(after):
            return role
    cues = [cue.lastgroup for cue in _CUES.finditer(_CLAUSE.split(before)[-1])]
    if cues:
        return cues[-1] or "noise"
    return "size" if after.startswith((" tokens", " input", " prompt")) else "noise"
