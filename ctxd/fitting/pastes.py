"""Tells what a user typed from what they pasted, inside one message, in any language.

A paste is a long code fence, or a long run of lines that do not read as sentences. Pasted prose
looks like typed prose, so of a message that is still too long the two ends count as typed: that is
where people say what they want done with it.
"""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

# Anything shorter costs too little to be told apart.
SHORTEST_PASTE = 600
# Only so many characters at each end of a message are looked at.
_SCANNED = 32_000
# A line, or of a long line a sentence.
_PIECE = re.compile(r"[^\n]{0,400}(?:\n|\Z)|[^\n]{1,400}?(?:\w[.!?:] |[。！？：])|[^\n]{1,400}")
_SENTENCE_END = re.compile(r"\n|[.!?] |[。！？]")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([^`]*)\Z")
# Indentation, a time, a level in brackets, a sign of a diff or table, or the end of a statement.
_MACHINE_MADE = re.compile(r"\t| {4}(?! *[-*] )|\W?\d+[-:/]\d|\[\w\w+\]|[+|{}<@]|-[^ ]|.*[;{}]\s*$")
_SIGN = re.compile(r"[\d_=(){}\[\]<>|\\/\"$%#@*+:;~^&]")
_DIGITS = re.compile(r"\d+")
_MOST_SIGNS = 0.15
_REPEATS = 4


class Part(Struct, frozen=True):
    text: str
    pasted: bool


def parts_of(message: str, most_typed: int = 4000) -> list[Part]:
    """The message in parts that join up to it again, typed and pasted in turn.

    The typed ones hold at most about `most_typed` characters.
    """
    if len(message) <= min(most_typed, SHORTEST_PASTE):
        return [Part(message, pasted=False)] if message else []
    if len(message) <= 2 * _SCANNED:
        typed = list(_typed_spans(message, 0, len(message)))
    else:
        tail = len(message) - _SCANNED
        tail = message.find("\n", tail, tail + 400) + 1 or tail
        typed = [*_typed_spans(message, 0, _SCANNED), *_typed_spans(message, tail, len(message))]
    parts, done = [], 0
    for start, stop in _ends(message, typed, most_typed):
        parts += [Part(message[done:start], pasted=True), Part(message[start:stop], pasted=False)]
        done = stop
    return [part for part in (*parts, Part(message[done:], pasted=True)) if part.text]


def _typed_spans(message: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    for first, last in (*_pastes(message, start, stop), (stop, stop)):
        if last - first >= SHORTEST_PASTE or first == stop:
            if message[start:first].strip():
                yield start, first
            start = last


def _pastes(message: str, start: int, stop: int) -> list[tuple[int, int]]:
    """Runs of pasted lines. A sentence inside one ends it only if it is set off from the rest."""
    pieces = [piece for piece in _PIECE.findall(message, start, stop) if piece]
    shapes = [_DIGITS.sub("", piece) for piece in pieces]
    repeats = Counter(shapes)
    runs: list[tuple[int, int]] = []
    fence, sentences, set_off, after_gap = "", 0, True, True
    for piece, shape in zip(pieces, shapes, strict=True):
        first, start = start, start + len(piece)
        mark = _FENCE.match(piece)
        if not piece.strip():
            after_gap = True
            continue
        if fence or mark or repeats[shape] >= _REPEATS or not _is_sentence(piece, not first):
            is_new = set_off or sentences > 2
            runs.append((first if is_new else runs.pop()[0], start))
            sentences, set_off = 0, False
            after_gap = bool(mark)
        else:
            # Prose in the middle of a pasted line, as in a JSON string, is part of it.
            sentences += message[first - 1 : first] == "\n"
            set_off = set_off or (after_gap and len(piece) > 12 and not piece[0].isspace())
            after_gap = False
        if mark and not fence:
            fence = mark[1]
        elif mark and mark[1].startswith(fence) and not mark[2].strip():
            fence = ""
    return runs


def _is_sentence(piece: str, opens_message: bool) -> bool:
    # The first line is seldom pasted, however many paths and figures it holds.
    most = _MOST_SIGNS * (3 if opens_message else 1) * len(piece) + 1
    return not _MACHINE_MADE.match(piece) and len(_SIGN.findall(piece)) <= most


def _ends(message: str, spans: list[tuple[int, int]], most: int) -> list[tuple[int, int]]:
    """What the spans hold of the first and the last `most / 2` characters, in whole sentences."""
    if sum(stop - start for start, stop in spans) <= most:
        return spans
    head, tail = _reach(spans, most // 2), -_reach([(-b, -a) for a, b in spans[::-1]], most // 2)
    ends = [end.end() for end in _SENTENCE_END.finditer(message, max(0, head - most // 4), head)]
    opening = _SENTENCE_END.search(message, tail, tail + most // 4)
    head, tail = ends[-1] if ends else head, opening.end() if opening else tail
    clipped = [(a, min(b, head)) for a, b in spans] + [(max(a, tail), b) for a, b in spans]
    return [(start, stop) for start, stop in clipped if start < stop]


def _reach(spans: list[tuple[int, int]], length: int) -> int:
    """The place at which the spans have held so many characters."""
    for start, stop in spans:
        if stop - start >= length:
            break
        length -= stop - start
    return start + length
