"""Finds the listed model that an unlisted one is most like."""

import re
from typing import NamedTuple

from ctxd.models.catalogue import Catalogue
from ctxd.models.family import Vendor, family_of
from ctxd.models.names import Spelling

_UNVERSIONED = (99, 0)
_STEMS = {Vendor.ANTHROPIC: "claude", Vendor.OPENAI: "gpt", Vendor.GOOGLE: "gemini"}
# Open weights, whose window is the server's choice, and which may be named after their teacher.
_HAS_SIZE = re.compile(r"(?<![a-z\d])(?:\d+x|[ae])?\d+b\b|distill|gpt-oss|gemma")
_VERSION = re.compile(r"(?<!\d)(\d{1,2})(?!\d)(?:-(\d{1,2})(?!\d))?")


class _Traits(NamedTuple):
    # The word that the whole family shares.
    stem: str
    version: tuple[int, int]
    words: frozenset[str]
    is_closed: bool


def nearest_relative(catalogue: Catalogue, spelling: Spelling) -> str:
    """Its name in the catalogue, at the same host if that lists it; or empty.

    Of the maker's models that are no newer, it is the newest that shares the most words.
    """
    own = _traits(spelling.keys[-1], spelling.keys[0])
    if _HAS_SIZE.search(spelling.keys[0]) or not own.stem:
        return ""
    ranked = []
    for key, name in catalogue.index.items():
        if not key.startswith(own.stem) or "/" in key or not catalogue.models[name].is_vendors:
            continue
        other = _traits(key, key)
        shared, extra = own.words & other.words, other.words - own.words
        is_versioned = own.version != _UNVERSIONED
        # Other makers' lines differ too much for one to stand for another.
        is_kin = (is_versioned or shared) if own.is_closed else is_versioned and not extra
        is_older = other.version != _UNVERSIONED and other.version <= own.version
        is_same_family = (other.stem, other.is_closed) == (own.stem, own.is_closed)
        if is_same_family and is_kin and is_older and not _HAS_SIZE.search(key):
            window = catalogue.models[name].window
            ranked.append((len(shared), other.version, -len(extra), window, -len(key), key))
    return catalogue.find(Spelling(spelling.host, [max(ranked)[-1]])) if ranked else ""


def _traits(general: str, exact: str) -> _Traits:
    family, words = family_of(exact), re.findall(r"[a-z]+", general)
    found = _VERSION.search(general)
    version = (int(found[1]), int(found[2] or 0)) if found else _UNVERSIONED
    if family.vendor not in _STEMS:
        return _Traits(words[0] if words else "", version, frozenset(words[1:]), False)
    stem = "o" if family.line == "o" else _STEMS[family.vendor]
    version = version if family.version == _UNVERSIONED else family.version
    return _Traits(stem, version, frozenset(words) - {stem}, True)
