"""Reads from a call's arguments what it put in a file, in the formats that edit tools share."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.shell import pipelines
from ctxd.messages.model import Json

_PAIRS = (("oldstring", "newstring"), ("oldtext", "newtext"), ("oldstr", "newstr"), ("old", "new"))
_CONTENTS = ("content", "contents", "filetext", "text")
# A patch is read once for each of its files, so one with more is not followed.
_MOST_PATCHED_FILES = 100
# Each is looked for in the whole file, so an edit with more is not followed.
_MOST_REPLACEMENTS = 500
_EVERYWHERE = ("replaceall", "allowmultiple")
# What is never closed takes the rest of the text, so that it is read only once.
_HEREDOC = re.compile(
    r"<< ?(['\"]?)(\w++)\1[^\n]*+\n?(.*?)(?:(\n\2$)|\Z)", re.DOTALL | re.MULTILINE
)
_SEARCH_BLOCK = re.compile(
    r"^[-<]{3,} SEARCH>?\n(?:(?::\w+_line: ?\d+\n)+-+\n)?"
    r"(.*?)(?:^={3,}\n|\Z)(.*?)(?:^([+>]{3,} REPLACE)|\Z)",
    re.DOTALL | re.MULTILINE,
)
_PATCH_HEADER = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: (.*\S)\s*$", re.MULTILINE)
_MOVE = re.compile(r"\A\s*\*\*\* Move to: .*")
_HUNK_START = re.compile(r"^@@.*\n", re.MULTILINE)


class Replacement(NamedTuple):
    old: str
    new: str
    everywhere: bool = False


def written(exchange: Exchange, path: str) -> str | None:
    """The whole text that a call gave a file, if its arguments tell."""
    if section := _patch_section(exchange, path):
        return _side(section, "+")
    if heredocs := _HEREDOC.findall(exchange.command):
        quote, _, text, end = heredocs[0]
        # The shell expands variables in the text unless the delimiter is quoted.
        is_literal = quote or not re.search(r"[$`\\]", text)
        is_only = end and len(heredocs) == 1 and _gets_heredoc(exchange.command, path)
        return str(text) if is_only and is_literal else None
    values = _by_plain_key(exchange.arguments)
    content = next((values[key] for key in _CONTENTS if isinstance(values.get(key), str)), None)
    return None if content is None else _unix(content).removesuffix("\n")


def _gets_heredoc(command: str, path: str) -> bool:
    """Whether the here-document goes to the file as it is."""
    for pipeline in pipelines(command):
        if any(operator == "<<" for operator, _ in pipeline[0].redirects):
            words = [word for each in pipeline for word in each.words]
            words += [target for each in pipeline for _, target in each.redirects]
            is_plain = all(each.words[:1] in (["cat"], ["tee"]) for each in pipeline)
            return is_plain and posixpath.basename(path) in map(posixpath.basename, words)
    return False


def replacements(exchange: Exchange, path: str) -> list[Replacement]:
    """What an edit replaced, in order. Empty if its format does not tell, or it has too many."""
    found = list(islice(_every_replacement(exchange, path), _MOST_REPLACEMENTS + 1))
    return found if len(found) <= _MOST_REPLACEMENTS else []


def _every_replacement(exchange: Exchange, path: str) -> Iterator[Replacement]:
    if section := _patch_section(exchange, path):
        for hunk in filter(str.strip, _HUNK_START.split(section)):
            yield Replacement(_side(hunk, " -"), _side(hunk, " +"))
    # Arguments do not always tell which of several files a replacement is in.
    elif len(exchange.files) == 1:
        yield from _replacements(exchange.arguments)


def _replacements(arguments: Json, *, nested: bool = False) -> Iterator[Replacement]:
    values = _by_plain_key(arguments)
    for old, new in _PAIRS:
        if isinstance(values.get(old), str) and isinstance(values.get(new), str):
            everywhere = any(values.get(key) in (True, "true") for key in _EVERYWHERE)
            yield Replacement(_unix(values[old]), _unix(values[new]), everywhere)
            return
    for value in values.values():
        if isinstance(value, list) and not nested:
            for item in value:
                yield from _replacements(item, nested=True) if isinstance(item, dict) else ()
        elif isinstance(value, str) and " SEARCH" in value:
            for old, new, end in _SEARCH_BLOCK.findall(_unix(value)):
                if end:
                    yield Replacement(old.removesuffix("\n"), new.removesuffix("\n"))


def _patch_section(exchange: Exchange, path: str) -> str | None:
    if len(exchange.files) > _MOST_PATCHED_FILES:
        return None
    for value in (*exchange.arguments.values(), exchange.command):
        if isinstance(value, str) and "*** Begin Patch" in value:
            _, *parts = _PATCH_HEADER.split(_unix(value).partition("*** End Patch")[0])
            sections = dict(zip(map(posixpath.normpath, parts[::2]), parts[1::2], strict=True))
            if named := [each for each in sections if f"/{path}".endswith(f"/{each.lstrip('/')}")]:
                return _MOVE.sub("", sections[max(named, key=len)]).lstrip("\n")
    return None


def _side(hunk: str, signs: str) -> str:
    return "\n".join(line[1:] for line in hunk.rstrip("\n").split("\n") if line[:1] in signs)


def _by_plain_key(arguments: Json) -> Json:
    return {key.replace("_", "").lower(): value for key, value in arguments.items()}


def _unix(text: str) -> str:
    return text.replace("\r\n", "\n")
