"""Writes rules as one text within a budget. A rule is whole or left out: half of one misleads."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ctxd.workspace.masking import readable
from ctxd.workspace.rules.model import Kind, Rule, Scope
from ctxd.workspace.text import code_span, with_newlines

_TITLES = {Kind.RULE: "# Rules", Kind.WORKFLOW: "# Workflow"}


class Rendered(NamedTuple):
    text: str
    tokens: int
    included: Sequence[Rule]
    omitted: Sequence[Rule]


def render(texts: Mapping[Rule, str], max_tokens: int, count: Callable[[str], int]) -> Rendered:
    """The workspace's rules have the first claim on the budget, and the last word in the text."""
    sections = {
        rule: f"## {code_span(rule.path)}\n\n{readable(with_newlines(text)).strip()}\n\n"
        for rule, text in texts.items()
        if text.strip()
    }
    title = next((f"{_TITLES[rule.kind]}\n\n" for rule in sections), "")
    chosen, room = [], max_tokens - count(title)
    for rule in sorted(sections, key=lambda rule: rule.scope is Scope.GLOBAL):
        if (tokens := count(sections[rule])) <= room:
            chosen.append(rule)
            room -= tokens
    while True:
        kept = set(chosen)
        included = [rule for rule in sections if rule in kept]
        text = (title + "".join(map(sections.__getitem__, included))).rstrip() if included else ""
        # Texts can take more tokens joined than apart.
        if (tokens := count(text)) <= max_tokens:
            return Rendered(text, tokens, included, [rule for rule in sections if rule not in kept])
        chosen.pop()
