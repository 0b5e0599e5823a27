"""Masks the secrets in a file's text: private keys, services' tokens, and passwords.

A mask has the length of what it hides, so an editor's positions hold in a masked document.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import re2

from ctxd.messages import masking as erasing

TOKEN_SHAPES = Path(__file__).parent / "data" / "token_shapes.json"
# ASCII's "substitute", which no source file has a use for.
MASK = "\x1a"
SHOWN_MASK = "[masked]"
# For a character that editors count as two.
_WIDE_MASK = "\U0010fffd"
_MASKS = re.compile(f"[{MASK}{_WIDE_MASK}]+")
_TO_MASK = dict.fromkeys(range(ord("!"), ord("~") + 1), MASK)

_BASE64 = r"[A-Za-z0-9+/=\x1a]"
_BEGIN, _END = (rf"{word}[ A-Z0-9]* PRIVATE KEY(?: BLOCK)? ?-+" for word in ("BEGIN", "END"))
# What stands beside the lines of a key in a string, a list, a comment or a patch.
_MARGIN = r"""(?:[ \t"'`,;+#*>\\-]|// )*"""
_BREAK = rf"{_MARGIN}(?:(?:[\r\n]|\\[rn]){_MARGIN})+"
_LINE_END = rf"{_MARGIN}(?:[\r\n)\]]|\\[rn]|$)"
_IS_SET_TO = r"""["'\]]{0,2}(?:: ?\w+ =|[ \t]*(?::=|=>|[:=>]))[ \t]*"""
_PASSWORD = r"(?i)(?:passw(?:or)?d|passphrase|[_.]pass|pwd|secret)"
_KEY = r"(?i)(?:key|secret|token|credentials?|auth)(?:_base|\d)?"

_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = re.compile(r"(?=.*[AEIOUaeiouy])(?!.*[^AEIOUaeiouy]{5})[A-Z]?[a-z]{1,15}")
# A variable, a template's field or a path; and a label, or the name of where a password is.
_IS_REFERENCE = re.compile(r"[$%{<*~/\\].*|(?i:password|secret)|[A-Z]+(?:_[A-Z]+)+")
_IS_CODE = re.compile(r"[A-Za-z_.-]+}*|\w+\??\.[A-Za-z_][\w.?]*}*|.*[(\[].*|Uint8Array")
_IS_ATTRIBUTE_OR_CALL = re.compile(r"[A-Za-z_]+(?:\.[A-Za-z_]\w*)+|.*\(")


def _is_random(text: str) -> bool:
    """Whether it is anything but a name or a path that is made of words."""
    pieces = _PIECE.findall(text[:200])
    length = len("".join(pieces))
    if (text.isalnum() and text.isupper()) or sum(map(str.isdigit, pieces)) > 1:
        return True
    # Capitals make a word only in a name that has no small letter.
    spelled = map(str.lower, pieces) if text.isupper() else pieces
    in_words = sum(len(piece) for piece in spelled if _WORD.fullmatch(piece))
    return in_words < 0.7 * length or length < 3.4 * len(pieces)


def _is_token(text: str) -> bool:
    """A name in code may happen to have a token's prefix and length."""
    return any(map(str.isdigit, text)) or _is_random(text)


def _is_encoded(text: str) -> bool:
    """Whether it is base64, and not a hash in hexadecimal, a path or a ruled line."""
    return MASK in text or (text.lower() != text != text.upper() and _is_random(text))


def _is_literal(text: str) -> bool:
    return not _IS_ATTRIBUTE_OR_CALL.fullmatch(text) and _is_random(text)


def _is_quoted_password(text: str) -> bool:
    return not _IS_REFERENCE.fullmatch(text)


def _is_bare_password(text: str) -> bool:
    return _is_quoted_password(text) and not _IS_CODE.fullmatch(text)


def _always(_: str) -> bool:
    return True


# In RE2's syntax, each with a test of what it finds. The secret is the group, if there is one.
_RULES: list[tuple[str, Callable[[str], bool]]] = [
    # A private key; its start; its end; and lines from its middle, which nothing else marks.
    (rf"""{_BEGIN}([\w\s\x1a+/=\\"'`,;:.#*>-]*?)-{{4,5}} ?{_END}""", _always),
    (rf"{_BEGIN}((?:(?:{_BREAK}| )?{_BASE64}{{16,}})+)", _always),
    (rf"(?:^|\n|\\n){_MARGIN}({_BASE64}+){_BREAK}{_END}", _always),
    (
        rf"(?:^|[\r\n]|\\n){_MARGIN}"
        rf"({_BASE64}{{60,}}(?:{_BREAK}{_BASE64}{{60,}})*(?:{_BREAK}(?:{_BASE64}{{4}})+)?){_LINE_END}",
        _is_encoded,
    ),
    # The prefix that many providers of models have taken over from OpenAI.
    (r"\bsk-[\w-]{20,}", _is_random),
    (r"(?i)\b(?:bearer|basic) ([\w+/=.~-]{16,})", _is_random),
    (r"""://[^\s:/@"']*:([^\s/@"'$%{<][^\s/"']*)@[\w\[]""", _always),
    (rf"""{_KEY}{_IS_SET_TO}["'`]?([\w+/.~-]{{16,}}\(?)""", _is_literal),
    (rf"""{_PASSWORD}{_IS_SET_TO}["'`]([^\s"'`]{{6,}})["'`]""", _is_quoted_password),
    (rf"""{_PASSWORD}{_IS_SET_TO}([^\s"'`,;)]{{6,}})""", _is_bare_password),
]
# The rest of a token that is longer than its shape, and whatever is typed into a masked one.
_BESIDE_A_MASK = r"[\w-]*\x1a[\w\x1a+/=-]*"


def masked(text: str, erased: Sequence[erasing.Needle] = ()) -> str:
    """The text as it may be stored: without secrets, and without the texts that were erased."""
    if erased:
        text = erasing.masked(text.encode(), erased, _mask_as_long_as).decode()
    *rules, beside_a_mask = _compiled()
    text = _with_masks(text, rules)
    return _with_masks(text, [beside_a_mask]) if MASK in text else text


def masked_bytes(data: bytes) -> bytes:
    """As `masked`, for any encoding that extends ASCII."""
    return masked(data.decode("latin-1")).encode("latin-1")


def readable(text: str) -> str:
    """The text as it may be shown, whether it was stored with masks or without."""
    return _MASKS.sub(SHOWN_MASK, masked(text))


def _mask_as_long_as(secret: bytes) -> bytes:
    return "".join(MASK if each <= "\uffff" else _WIDE_MASK for each in secret.decode()).encode()


_Rule = tuple[Any, Callable[[str], bool]]


@cache
def _compiled() -> list[_Rule]:
    shapes = "|".join(f"(?:{shape})" for shape in json.loads(TOKEN_SHAPES.read_bytes()).values())
    rules = [(shapes, _is_token), *_RULES, (_BESIDE_A_MASK, _always)]
    options = re2.Options()
    options.encoding, options.max_mem = re2.Options.Encoding.LATIN1, 32 << 20
    return [(re2.compile(pattern.encode(), options), is_secret) for pattern, is_secret in rules]


def _with_masks(text: str, rules: list[_Rule]) -> str:
    pieces, done = [], 0
    for start, end in sorted(_secrets(text, rules)):
        if end > done:
            start = max(start, done)
            pieces += [text[done:start], text[start:end].translate(_TO_MASK)]
            done = end
    return "".join([*pieces, text[done:]])


def _secrets(text: str, rules: list[_Rule]) -> Iterator[tuple[int, int]]:
    # One byte for each character, so that both have the same offsets.
    data = text.encode("ascii", "replace")
    for pattern, is_secret in rules:
        end = 0
        # What ends one secret, such as a line break, may be what the next one must follow.
        while match := pattern.search(data, end):
            start, end = match.span(min(1, pattern.groups))
            if is_secret(text[start:end]):
                yield start, end
