"""Finds a text by its hash, and masks it. So an erased text stays out without being stored."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any

from blake3 import blake3
from msgspec import Struct

from ctxd.errors import InvalidArgument
from ctxd.messages import jsonio

# It is valid in an id, a name and any string of JSON.
MASK = b"ERASED_ON_REQUEST"
SHORTEST, LONGEST, MOST_LINES = 6, 16_384, 200

_PROTOCOL_WORD = re.compile("[A-Za-z_]+")


class Needle(Struct, frozen=True, array_like=True):
    length: int
    # The two bytes in its middle. Only places that have them are hashed.
    anchor: bytes
    hash: bytes


def spellings(text: str) -> list[bytes]:
    """Each line apart, since tools number and indent lines; and each in JSON, and JSON in JSON."""
    lines = [line for line in map(str.strip, text.splitlines()) if len(line) >= SHORTEST]
    if not 0 < len(lines) <= MOST_LINES or len(text) > LONGEST:
        problem = (
            f"A text to erase needs a line of at least {SHORTEST} characters, and may have"
            f" {MOST_LINES} lines and {LONGEST:,} characters."
        )
        raise InvalidArgument("INVALID_TEXT", problem)
    every = _escaped(set(lines))
    every |= {each.replace("/", "\\/") for each in every}
    every = _escaped(every)
    found = sorted(map(jsonio.utf8, every), key=lambda each: (-len(each), each))
    if any(each in MASK for each in found):
        raise InvalidArgument("INVALID_TEXT", "That text is part of what replaces erased text.")
    return found


def _escaped(texts: set[str]) -> set[str]:
    flags = (False, True)
    return texts | {json.dumps(text, ensure_ascii=flag)[1:-1] for text in texts for flag in flags}


def needle_of(data: bytes) -> Needle:
    middle = len(data) // 2
    return Needle(len(data), data[middle : middle + 2], blake3(data).digest(16))


def longest_first(needles: Iterable[Needle]) -> tuple[Needle, ...]:
    """The order to mask them in, since one text may hold another."""
    return tuple(sorted(set(needles), key=lambda each: (-each.length, each.hash)))


def masked(
    data: bytes, needles: Iterable[Needle], mask_for: Callable[[bytes], bytes] = lambda _: MASK
) -> bytes:
    for needle in needles:
        pieces, done, middle = [], 0, needle.length // 2
        at = data.find(needle.anchor, middle)
        while at >= 0:
            start = at - middle
            found = data[start : start + needle.length]
            if blake3(found).digest(16) == needle.hash:
                pieces += [data[done:start], mask_for(found)]
                done = start + needle.length
            at = data.find(needle.anchor, max(at + 1, done + middle))
        data = b"".join([*pieces, data[done:]])
    return data


def masked_text(text: str, needles: tuple[Needle, ...]) -> str:
    return jsonio.from_utf8(masked(jsonio.utf8(text), needles)) if needles else text


def masked_json(raw: bytes, needles: tuple[Needle, ...]) -> bytes:
    """The same bytes, unless a value holds one of the texts."""
    value = jsonio.loads(raw)
    jsonio.check_depth([value])
    new = _masked_value(value, needles)
    return raw if new == value else jsonio.dumps(new)


def _masked_value(value: Any, needles: tuple[Needle, ...], key: str = "") -> Any:
    if isinstance(value, dict):
        return {
            name if _PROTOCOL_WORD.fullmatch(name) else _masked_value(name, needles): _masked_value(
                item, needles, name
            )
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [_masked_value(item, needles) for item in value]
    text = str(value)
    if len(text) < SHORTEST or (key in ("role", "type") and _PROTOCOL_WORD.fullmatch(text)):
        return value
    new = masked_text(text, needles)
    if new == text:
        return value
    if key == "arguments" and _is_json(text) and not _is_json(new):
        # The erased text was a number, and servers parse a call's arguments.
        data = masked_json(jsonio.utf8(text), needles)
        return jsonio.from_utf8(data) if masked(data, needles) == data else new
    return new


def _is_json(text: str) -> bool:
    try:
        jsonio.loads(text)
    except InvalidArgument:
        return False
    return True
