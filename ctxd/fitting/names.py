"""Finds the paths and identifiers in a text: what a model must have seen in order to use it."""

import re
from collections import Counter
from collections.abc import Container

# A huge output is known by its two ends.
_MOST_CHARACTERS = 200_000
_LONGEST_NAME = 100
# A run of punctuation is matched too, or each of its characters would start a new search.
_WORD = re.compile(r"[A-Za-z_/.~](?:[A-Za-z0-9_./-]{2,}[A-Za-z0-9_]|[./-]{20,})")
# Paths, code, and codes such as those of bookings and tickets.
_IS_NAME = re.compile(r"[_/]|[a-z][A-Z]|\w\w\.[A-Za-z]|^[A-Z]+\d[A-Z\d]*$")
# Prose such as "left/right", hashes, random ids, rules, closing tags and classes of characters.
_IS_NOISE = re.compile(
    r"^[A-Za-z][a-z-]+/[A-Za-z][a-z-]+$|[0-9a-f]{12}|\d.*\d[A-Za-z]+\d.*\d[A-Za-z]+\d"
    r"|^_+$|^/[a-z_-]+$|^/dev/|^//|^\.\.\.|a-z|A-Z"
)
# A word boundary in front would halve its speed.
_DEFINITION = re.compile(
    r"(?:def|class|function|fn|func|struct|interface|enum|trait|type|\nconst|export const)"
    r" +([A-Za-z_]\w+)"
)
_FILE_NAME = re.compile(
    r"[\w-]\.(?:py|[cm]?[jt]sx?|json[lc]?|ya?ml|toml|md|txt|rs|go|java|kt|rb|php|cs|swift"
    r"|[ch](?:pp)?|sh|sql|s?css|html|xml|csv|pdf|xlsx|docx|ini|cfg|lock|proto|vue)$"
)
_ESCAPE = re.compile(r"\\[nrt]")


def names_in(text: str) -> dict[str, float]:
    """Each name with its weight: more if it is repeated, and more if the text defines it."""
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[: _MOST_CHARACTERS // 2]} {text[-_MOST_CHARACTERS // 2 :]}"
    if "\\" in text:
        text = _ESCAPE.sub(" ", text)
    weights = {
        word if "/" in word else word.lstrip(".~"): count**0.5
        for word, count in Counter(_WORD.findall(text)).items()
        if 4 < len(word) <= _LONGEST_NAME and not (word.isalpha() and word.islower())
        if word[-1] not in "./-" and _IS_NAME.search(word) and not _IS_NOISE.search(word)
    }
    for name in weights.keys() & defined_in(text):
        weights[name] += 1
    return weights


def defined_in(text: str) -> list[str]:
    return _DEFINITION.findall(text)


def is_path(name: str) -> bool:
    return "/" in name or bool(_FILE_NAME.search(name))


def foremost(weights: dict[str, float], characters: int, known: Container[str]) -> list[str]:
    """The weightiest names that are not yet known, up to a total length."""
    chosen = []
    for name in sorted(weights, key=weights.__getitem__, reverse=True):
        if name not in known:
            characters -= len(name) + 2
            if characters < 0:
                break
            chosen.append(name)
    return chosen
