"""Writes rules as one text within a budget. A rule is whole or left out: half of one misleads."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ctxd.workspace.masking import readable
from ctxd.workspace.rules.model import Activation, Document, Kind, Rule, Scope
from ctxd.workspace.text import code_span

_TITLES = {Kind.RULE: "# Rules", Kind.WORKFLOW: "# Workflow"}
# Copies of one text for several tools often differ in their titles.
_TITLE = re.compile(r"\A# .*\n+")
# A shorter text may mean something else inside another.
_SHORTEST_QUOTE = 80


class Rendered(NamedTuple):
    text: str
    tokens: int
    # Each rule that is included, with its part of the text.
    sections: Mapping[Rule, str]
    omitted: Sequence[Rule]


def render(
    documents: Mapping[Rule, Document], max_tokens: int, count: Callable[[str], int]
) -> Rendered:
    """The workspace's rules have the first claim on the budget, and the last word in the text."""

    def claim(rule: Rule) -> tuple[bool, ...]:
        document = documents[rule]
        return rule.scope is Scope.GLOBAL, document.is_import, bool(document.patterns)

    title = next((f"{_TITLES[rule.kind]}\n\n" for rule in documents), "")
    chosen: dict[Rule, str] = {}
    omitted, room = [], max_tokens - count(title)
    for rule in sorted(documents, key=claim):
        if body := _new_text(documents[rule], {each: documents[each] for each in chosen}):
            section = _section(rule, documents[rule], body)
            if (tokens := count(section)) <= room:
                chosen[rule], room = section, room - tokens
            else:
                omitted.append(rule)
    while True:
        sections = {rule: chosen[rule] for rule in documents if rule in chosen}
        text = (title + "".join(sections.values())).rstrip() if sections else ""
        # Texts can take more tokens joined than apart.
        if (tokens := count(text)) <= max_tokens:
            return Rendered(text, tokens, sections, [r for r in documents if r in omitted])
        omitted.append(chosen.popitem()[0])


def _new_text(document: Document, earlier: Mapping[Rule, Document]) -> str:
    """What it says that the earlier rules do not."""
    if document.activation is Activation.DESCRIBED:
        return document.text and f"Read this file if it bears on the task: {document.description}"
    text = document.text
    for other_rule, other in earlier.items():
        if other.activation is Activation.DESCRIBED:
            continue
        own, said = _TITLE.sub("", text), _TITLE.sub("", other.text)
        is_as_wide = other.patterns in ((), document.patterns)
        if own == said or _quotes(said, own):
            if is_as_wide:
                return ""
            if own == said:
                return f"The same as {code_span(other_rule.path)}."
        elif is_as_wide and _quotes(own, said):
            text = f"\n{text}\n".replace(f"\n{said}\n", "\n", 1).strip()
    return text


def _quotes(text: str, part: str) -> bool:
    return len(part) >= _SHORTEST_QUOTE and f"\n{part}\n" in f"\n{text}\n"


def _section(rule: Rule, document: Document, body: str) -> str:
    scope = ", ".join(map(code_span, document.patterns))
    return f"## {code_span(rule.path)}{scope and f', for {scope}'}\n\n{readable(body)}\n\n"
