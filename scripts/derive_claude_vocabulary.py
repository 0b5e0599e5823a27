"""Derives Claude's vocabularies and character classes from ctok 1.3.0.

ctok needs Python 3.12. With it, msgspec, zstandard, blake3 and cachetools installed there, run
`python3.12 -m scripts.derive_claude_vocabulary`.
"""

import unicodedata
from importlib import import_module
from itertools import groupby

import msgspec
from ctok import constants
from ctok.main import _model, _vocabulary

from ctxd.tokens.tokenizers.claude.characters import Characters, Kind
from ctxd.tokens.tokenizers.claude.counting import Vocabulary
from ctxd.tokens.tokenizers.claude.marking import BEGIN, CAPS, END, SHIFT
from ctxd.tokens.tokenizers.shipped import write_shipped

# The package hides this module behind a function of the same name.
normalize = import_module("ctok.normalize")

BASIC_PLANE = [chr(code) for code in range(0x10000)]
MARKERS = str.maketrans(
    {constants.BOW_G: BEGIN, constants.EOW_G: END, constants.SHIFT_G: SHIFT, constants.CAPS_G: CAPS}
)


def kind_of(character: str) -> Kind | None:
    group = normalize.classify(character)
    if group == constants.WORDY:
        return Kind.LETTER
    if normalize._is_selector(character):
        return Kind.SELECTOR
    if group == constants.PUNCT or normalize._marks_like_punct(character):
        return Kind.SYMBOL
    if not normalize._digit_border(character):
        return None
    # Arabic-Indic digits are marked whatever stands beside them.
    if group == constants.DIGIT:
        return Kind.SYMBOL
    return Kind.DECIMAL if unicodedata.category(character) == "Nd" else Kind.OTHER_NUMBER


def characters() -> Characters:
    ranges: dict[Kind, list[tuple[int, int]]] = {kind: [] for kind in Kind}
    for kind, stretch in groupby(BASIC_PLANE, kind_of):
        codes = list(map(ord, stretch))
        if kind:
            ranges[kind].append((codes[0], codes[-1]))
    # Claude leaves the dotted capital I as it is, and does not take it for a capital.
    letters = [c for c in BASIC_PLANE if kind_of(c) is Kind.LETTER and c != "İ"]
    lower_case = {c: lower for c in letters if (lower := normalize._lower(c)) != c}
    return Characters(ranges, frozenset(filter(normalize._is_upper, letters)), lower_case)


def vocabulary(family: str) -> Vocabulary:
    model = _model(family)
    return Vocabulary(
        pieces=sorted(piece.translate(MARKERS) for piece in model.vocab),
        byte_prefixes=frozenset(_vocabulary(family)["tokens"]["bytes_fallback"]),
        fold_quotes=model.fold_quotes,
        caps_from=model.allcaps_min,
    )


def main() -> None:
    tables = {"characters": characters(), "v3": vocabulary("v3"), "v4.7": vocabulary("v4.7")}
    for name, table in tables.items():
        plain = msgspec.to_builtins(table, order="deterministic")
        write_shipped(f"claude-{name}.json", msgspec.json.encode(plain))


if __name__ == "__main__":
    main()
