"""What the end of a history is about: the user's new message, or else the model's newest step."""

import posixpath
import re
from collections import Counter
from typing import NamedTuple

from ctxd.fitting.file_use import Access
from ctxd.fitting.history import History
from ctxd.fitting.previews import ends
from ctxd.fitting.step_reader import StepReader
from ctxd.messages.model import Kind, Origin
from ctxd.offload.recall.ranking import query_of

# Of a long text, the two ends say what is wanted.
_READ_CHARACTERS = 1200
_MOST_NAMES = 4

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？؟\n])")
# A question mark, or the words with which a question is typed without one.
_ASKS = re.compile(
    r"[?？؟]\W*$|[吗嗎呢か]\W*$|什么|什麼|多少|哪"
    r"|^\W*(wh(at|en|ere|ich|o|y)|how|did)\b|\b(remind me|tell me|remember|recall)\b",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"(?<![\w.-])[\w-][\w.-]{0,80}\.[A-Za-z]\w{0,7}(?![\w(])", re.ASCII)
_IDENTIFIER = re.compile(r"\b(?=\w{6,60}\b)[A-Za-z]\w*?(?:_[A-Za-z]|[a-z][A-Z])\w*", re.ASCII)


class Concern(NamedTuple):
    # What the user wrote, if that is what the model answers next.
    words: str
    # By the last parts of their paths: files that the model edits or the user names, and those that
    # only the model's own text or a failure names.
    files: list[str]
    mentioned: list[str]
    # In the model's own text.
    identifiers: list[str]

    @property
    def questions(self) -> str:
        return " ".join(filter(_ASKS.search, _SENTENCE_END.split(self.words)))

    @property
    def query(self) -> Counter[str]:
        questions = self.questions
        has_more = len(questions) < len(self.words) - 10
        return query_of((questions, 1 + has_more), (self.words, 1))


def users_concern(history: History, steps: int) -> Concern | None:
    """Of the user's newest message, if it is in one of the last so many steps."""
    spoken = history.spoken[-1:]
    if not spoken or history.step_of(spoken[0]) <= history.newest_answered - steps:
        return None
    blocks = history.entries[spoken[0]].message.blocks
    words = ends("\n".join(block.words for block in blocks if block.words), _READ_CHARACTERS)
    return Concern(words, _first(_FILE_NAME.findall(words)), [], [])


def models_concern(reader: StepReader) -> Concern:
    step = reader.history.newest_answered
    said = "\n".join(
        place.block.text[-_READ_CHARACTERS:]
        for place in reader.places(step)
        if place.block.kind is Kind.TEXT and place.block.origin is Origin.MODEL
    )
    files, mentioned, read = [], [], set()
    for exchange in reader.exchanges(step):
        files += [posixpath.basename(u.path) for u in exchange.files if u.access is Access.EDIT]
        read |= {posixpath.basename(u.path) for u in exchange.files if u.access is Access.READ}
        if exchange.failed and exchange.output:
            mentioned += _FILE_NAME.findall(ends(exchange.output.block.text, _READ_CHARACTERS))
    # A step that reads a file has got the part that it wanted.
    mentioned += [name for name in _FILE_NAME.findall(said) if name not in read]
    return Concern("", _first(files), _first(mentioned), _first(_IDENTIFIER.findall(said)))


def _first(names: list[str]) -> list[str]:
    return list(dict.fromkeys(names))[:_MOST_NAMES]
