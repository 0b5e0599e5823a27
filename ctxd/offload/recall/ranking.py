"""Divides texts into passages, and ranks those for a query by BM25."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeVar

from ctxd.offload.recall.terms import Analyser, is_pair
from ctxd.store.word_index import WordIndex

P = TypeVar("P")

# A text of up to twice this is one passage.
_PASSAGE_CHARACTERS = 500
_BOUNDARIES = ("\n\n", "\n", ". ", "。", "\\n", " ")
_MOST_TERMS = 48
_BYTES_FOR_A_PASSAGE = 370
# Scoring takes a microsecond or two for each passage that has a term, so the commonest terms, which
# weigh least, are left out beyond this.
_MOST_SCORED = 1200
# A passage that has the heaviest few terms matches well, however long the query is.
_MAIN_TERMS, _OTHER_TERMS_SHARE = 3, 0.25


class Ranked(NamedTuple):
    number: int
    # About 1 for a passage of the usual length that has all the query's main terms.
    strength: float


class Ranking(Generic[P]):
    """`P` says where a passage is. No text is kept."""

    def __init__(self) -> None:
        self.passages: list[P] = []
        self._index = WordIndex()

    @property
    def held_bytes(self) -> int:
        return _BYTES_FOR_A_PASSAGE * len(self.passages)

    def add(self, passages: Iterable[tuple[P, str]]) -> None:
        analyser = Analyser()
        places, documents = [], []
        for number, (place, text) in enumerate(passages, len(self.passages)):
            places.append(place)
            documents.append((number, analyser.terms(text)))
        self._index.add(documents)
        self.passages += places

    def best(self, query: Mapping[str, int], limit: int, thorough: bool) -> list[Ranked]:
        """The query has a weight for each term. Unless `thorough`, the time taken is bounded."""
        counts = {term: self._index.documents_with(term) for term in list(query)[:_MOST_TERMS]}
        terms: list[str] = []
        room = math.inf if thorough else _MOST_SCORED
        for term in sorted(filter(counts.get, counts), key=counts.__getitem__):
            if (room := room - counts[term] * query[term]) >= 0:
                terms += [term] * query[term]
        # Most pairs of characters that occur nowhere are no words.
        weights = [
            query[term] * self._rarity(count)
            for term, count in counts.items()
            if count or not is_pair(term)
        ]
        weights.sort(reverse=True)
        whole = sum(weights[:_MAIN_TERMS]) + _OTHER_TERMS_SHARE * sum(weights[_MAIN_TERMS:])
        return [Ranked(number, score / whole) for number, score in self._index.best(terms, limit)]

    def _rarity(self, count: int) -> float:
        """As FTS5 has it. A term that occurs nowhere is as rare as one that occurs once."""
        count = max(count, 1)
        return max(1e-6, math.log(max(0.5, len(self.passages) - count + 0.5) / (count + 0.5)))


def query_of(*weighted: tuple[str, int]) -> Counter[str]:
    """The terms of some texts, each with the weight of the first text that has it."""
    analyser, query = Analyser(), Counter[str]()
    for text, weight in weighted:
        for term in analyser.terms(text).split():
            query.setdefault(term, weight)
    return query


def first_term(name: str) -> str:
    """Of an identifier, this is the whole of it."""
    return next(iter(query_of((name, 1))), "")


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each passage starts and stops. They join to the text."""
    start = 0
    while len(text) - start > 2 * _PASSAGE_CHARACTERS:
        earliest, stop = start + _PASSAGE_CHARACTERS // 2, start + _PASSAGE_CHARACTERS * 3 // 2
        for boundary in _BOUNDARIES:
            if (found := text.rfind(boundary, earliest, stop)) >= 0:
                stop = found + len(boundary)
                break
        yield start, stop
        start = stop
    if text:
        yield start, len(text)
