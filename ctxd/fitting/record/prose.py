"""Reads sentences, in any language, and picks the few that stand for a longer text."""

import re
from collections.abc import Callable, Sequence

from ctxd.messages import jsonio
from ctxd.messages.quoting import one_line

_MOST_CHARACTERS = 4000
# Thai, Lao, Burmese, Khmer, Chinese, Japanese and Korean.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af"
_UNSPACED_PAIR = re.compile(f"(?=([{_UNSPACED}]{{2}}))")
# The vowel signs of Indian scripts are no letters to `\w`.
_WORD = re.compile(rf"(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff]){{3,}}")
_ASCII_WORD = re.compile(r"[a-z]{3,}")
_SENTENCE_END = re.compile(r"(?<=[.!?؟।])(?<!\d\.)(?<!\.[a-z]\.) +|(?<=[。！？])")
_LIST_MARK = re.compile(r"\s*(?:[-*•>]|\d{1,2}[.)]) +")
_PARTICULAR = re.compile(r"\b[A-Za-z]*(?:[_/\d]|[a-z][A-Z])\w*", re.ASCII)
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\([^()\s]{1,400}\)")
_ELEMENT = re.compile(r"^<([a-z][\w-]*)(?:[= ][^<>\n]*)?>.*?(?:</\1>|\Z)", re.DOTALL | re.MULTILINE)


def clean(text: str, length: int) -> str:
    return jsonio.well_formed(one_line(text, length))


def sentences(text: str) -> list[str]:
    """Those outside code blocks, tables, headings, JSON, XML and notes in brackets."""
    prose = "\n".join(text.split("```", 20)[:20:2])
    if "<" in prose:
        prose = _ELEMENT.sub("", prose[: 10 * _MOST_CHARACTERS])
    if len(prose) > _MOST_CHARACTERS:
        half = _MOST_CHARACTERS // 2
        head, tail = prose[:half], prose[-half:]
        prose = f"{head[: head.rfind(chr(10)) + 1] or head}\n{tail[tail.find(chr(10)) + 1 :]}"
    found = []
    for line in _LINK.sub(r"\1", prose).replace("**", "").splitlines():
        if line and not line.startswith(("#", "|", "{", "[{")) and line[0] + line[-1] != "[]":
            mark = _LIST_MARK.match(line)
            found += _SENTENCE_END.split(line[mark.end() :] if mark else line)
    return [sentence for sentence in dict.fromkeys(map(str.strip, found)) if len(sentence) > 1]


def terms(text: str) -> set[str]:
    """Its words; in a script without spaces, each pair of characters."""
    text = text.casefold()
    if text.isascii():
        return set(_ASCII_WORD.findall(text))
    return {*_WORD.findall(text), *_UNSPACED_PAIR.findall(text)}


def particulars(text: str) -> set[str]:
    """The names, codes and figures in it."""
    return set(_PARTICULAR.findall(text))


def size(text: str) -> int:
    """A length by which scripts compare: a Chinese character says as much as three letters."""
    return jsonio.utf8_length(text)


def asks(sentence: str) -> bool:
    return sentence.rstrip("\"'*)`”» ").endswith(("?", "？", "؟"))


def leads_on(sentence: str) -> bool:
    """Whether it only introduces what follows: a call, a list or a code block."""
    return sentence.endswith((":", "：", "...", "…"))


def excerpt(said: Sequence[str], length: int, rank: Callable[[int], float]) -> str:
    """The sentences of the highest rank that fit, in their order. An ellipsis marks each gap.

    One of a rank below zero is taken only if there is no other.
    """
    chosen: list[int] = []
    room, ranks = length, list(map(rank, range(len(said))))
    for number in sorted(range(len(said)), key=ranks.__getitem__, reverse=True):
        if (len(said[number]) < room and ranks[number] >= 0) or not chosen:
            chosen.append(number)
            room -= len(said[number]) + 3
        if room < 30:
            break
    chosen.sort()
    parts = []
    for before, number in zip([-1, *chosen], chosen, strict=False):
        if before >= 0 and number > before + 1:
            parts.append("…")
        elif before >= 0 and (said[before][-1].isalnum() or said[before][-1] in "`)"):
            parts[-1] += ";"  # The items of a list.
        parts.append(said[number])
    return clean(" ".join(parts), length)
