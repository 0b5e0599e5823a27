"""How a host marks who said what, and the patterns that match those marks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import astuple

from ctxd.errors import InvalidArgument
from ctxd.limits import MAX_CONVENTION_LENGTH, MAX_CONVENTIONS

WORDS = "{words}"

_Text = Annotated[str, Meta(pattern=r"[^\s*]", max_length=MAX_CONVENTION_LENGTH)]
_Wrapper = Annotated[
    str, Meta(pattern=r"(?s)^\s*[^\s*].*\{words\}", max_length=MAX_CONVENTION_LENGTH)
]
_Texts = Annotated[tuple[_Text, ...], Meta(max_length=MAX_CONVENTIONS)]


class Conventions(Struct, frozen=True, forbid_unknown_fields=True):
    """In each text, `*` stands for any part of a line, and a space for any white space or none."""

    # Tools whose result is the user's answer.
    question_tools: _Texts = ()
    # How the answer to a call made in text opens.
    output_openings: _Texts = ()
    # How the host's own messages in the user role open.
    injected_openings: _Texts = ()
    # Elements in which the host adds its own text to a message.
    injected_tags: _Texts = ()
    # What the host puts around the user's words, with "{words}" in their place.
    user_wrappers: Annotated[tuple[_Wrapper, ...], Meta(max_length=MAX_CONVENTIONS)] = ()
    # How the result opens if a call failed, and if it was not allowed to run.
    failure_openings: _Texts = ()
    denial_openings: _Texts = ()
    # The `name` on the messages of people, and on those of other agents.
    user_names: _Texts = ()
    agent_names: _Texts = ()


def checked(lists: Mapping[str, Sequence[str]]) -> Conventions:
    names = Conventions.__struct_fields__
    for name in lists.keys() - names:
        problem = f'"{name}" is not a convention. Use one of {", ".join(names)}.'
        raise InvalidArgument("INVALID_CONVENTIONS", problem)
    try:
        return convert(dict(lists), Conventions)
    except ValidationError as error:
        place = str(error).rpartition("`$")[2].strip("`")
        problem = (
            f"conventions{place} is not valid. A list takes {MAX_CONVENTIONS} texts of up to"
            f" {MAX_CONVENTION_LENGTH} characters, none blank."
            f' A wrapper has an opening and "{WORDS}".'
        )
        raise InvalidArgument("INVALID_CONVENTIONS", problem) from None


@lru_cache(maxsize=64)
def joined(*several: Conventions) -> Conventions:
    columns = zip(*map(astuple, several), strict=True)
    return Conventions(*(tuple(dict.fromkeys(chain(*column))) for column in columns))


def pattern_of(text: str) -> str:
    """A regular expression that never goes back into a `*`, so it takes linear time."""
    first, *rest = (r"\s*+".join(map(re.escape, part.split(" "))) for part in _parts(text))
    return first + "".join(rf"(?>[^\n]{{0,2000}}?{p})" if p else r"[^\n]*+" for p in rest)


def any_of(texts: Iterable[str], flags: int = 0) -> re.Pattern[str]:
    return re.compile("|".join(map(pattern_of, texts)) or "(?!)", flags)


def _parts(text: str) -> list[str]:
    return re.split(r"\*+", " ".join(text.split()))
