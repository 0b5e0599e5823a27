"""`context_search`: the passages that best match some words, of all that a conversation has."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ctxd.conversations.snapshot import Snapshot
from ctxd.errors import InvalidArgument
from ctxd.fitting.file_use import FileTools
from ctxd.fitting.references import block_reference
from ctxd.fitting.step_reader import StepReader
from ctxd.messages import jsonio
from ctxd.offload.content import Content, readable
from ctxd.offload.library import Library
from ctxd.offload.recall.adviser import recaller_of
from ctxd.offload.recall.history_index import MOST_INDEXED_CHARACTERS
from ctxd.offload.recall.passages import author_of
from ctxd.offload.recall.ranking import Ranking, query_of, spans

PASSAGES, MAX_PASSAGES = 8, 50
MAX_QUERY_CHARACTERS = 1000

# The most that is searched: of one content that is named, or of all saved output together.
_MOST_BYTES = 16 * 2**20
_BATCH = 512


class Hit(NamedTuple):
    id: str
    # In bytes.
    offset: int
    text: str
    description: str
    score: float


class _ContentIndex:
    """Content that is no part of the history. Passages are ids and ranges of bytes."""

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._ranking: Ranking[tuple[str, int, int]] = Ranking()

    @property
    def held_bytes(self) -> int:
        return self._ranking.held_bytes

    def search(
        self, contents: Iterable[Content], each: int, query: Mapping[str, int], limit: int
    ) -> Iterator[Hit]:
        """Searches the first `each` bytes of every content, until the total limit is reached."""
        by_id, room = {}, _MOST_BYTES
        for content in contents:
            if not content.media_type and (room := room - min(each, content.size)) >= 0:
                by_id[content.id] = content
        if not self._ids <= by_id.keys():
            self._ids, self._ranking = set(), Ranking()
        for id, content in by_id.items():
            if id not in self._ids:
                self._add(id, content.read(0, each))
        for number, strength in self._ranking.best(query, limit, thorough=True):
            id, start, stop = self._ranking.passages[number]
            yield Hit(id, start, readable(by_id[id].read(start, stop)), "", strength)

    def _add(self, id: str, data: bytes) -> None:
        text, offset, passages = data.decode(errors="surrogateescape"), 0, []
        for start, stop in spans(text):
            size = len(text[start:stop].encode(errors="surrogateescape"))
            passages.append(((id, offset, offset + size), text[start:stop]))
            offset += size
        for start in range(0, len(passages), _BATCH):
            self._ranking.add(passages[start : start + _BATCH])
        self._ids.add(id)


def best_passages(library: Library, words: str, id: str = "", limit: int = PASSAGES) -> list[Hit]:
    """The best first. With no id, the whole branch is searched."""
    if not words.strip() or len(words) > MAX_QUERY_CHARACTERS:
        problem = f"The query must have 1 to {MAX_QUERY_CHARACTERS:,} characters."
        raise InvalidArgument("INVALID_QUERY", problem)
    query, limit = query_of((words, 1)), min(limit, MAX_PASSAGES)
    if id:
        return list(_ContentIndex().search([library.open(id)], _MOST_BYTES, query, limit))
    if not library.exists():
        return []
    beside = library.beside_history()
    with library.snapshot() as snapshot:
        index = snapshot.memo(_ContentIndex, _ContentIndex)
        saved = index.search(beside, MOST_INDEXED_CHARACTERS, query, limit)
        hits = [*_in_history(snapshot, query, limit), *saved]
    unique: dict[str, Hit] = {}
    for hit in sorted(hits, key=lambda hit: -hit.score):
        unique.setdefault(hit.text, hit)
    return list(unique.values())[:limit]


def _in_history(snapshot: Snapshot, query: Mapping[str, int], limit: int) -> Iterator[Hit]:
    history = snapshot.history
    reader = StepReader(history, FileTools())
    found = recaller_of(snapshot).index.search(history, query, 3 * limit + 16, thorough=True)
    for passage, strength in found[: 3 * limit]:
        text = history.entries[passage.index].message.blocks[passage.position].text
        yield Hit(
            block_reference(history.ids[passage.index], passage.position),
            jsonio.utf8_length(text[: passage.start]),
            jsonio.well_formed(text[passage.start : passage.stop]),
            author_of(reader, passage),
            strength,
        )
