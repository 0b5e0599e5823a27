"""What ctxd relies on in SQLite's FTS5."""

import sys
import unicodedata

import pytest

from ctxd.offload.recall.ranking import Ranking, query_of
from ctxd.offload.recall.terms import Analyser
from ctxd.store.word_index import WordIndex


def test_a_batch_that_fails_leaves_the_index_as_it_was():
    def failing():
        # Enough for FTS5 to write some of it before the transaction ends.
        yield from ((number, f"lost a{number} b{number} c{number}") for number in range(1, 15_000))
        raise MemoryError

    index = WordIndex()
    index.add([(0, "kept")])
    with pytest.raises(MemoryError):
        index.add(failing())
    index.add([(1, "later")])
    assert [number for number, _ in index.best(["kept", "lost", "later"], 5)] == [1, 0]


def test_the_index_neither_splits_nor_changes_a_term_of_any_script():
    characters = map(chr, range(1, sys.maxunicode, 7))
    known = (each for each in characters if unicodedata.category(each) not in ("Cn", "Co"))
    terms = Analyser().terms(" ".join(f"{each}{each}a{each}" for each in known))
    index = WordIndex()
    index.add([(0, terms)])
    assert {index.documents_with(term) for term in terms.split()} == {1}


@pytest.mark.parametrize(("passages", "matching"), [(1, 1), (2, 1), (3, 1), (10, 9), (100, 3)])
def test_a_whole_match_has_a_strength_of_one_however_common_its_words(passages, matching):
    ranking = Ranking()
    ranking.add((n, "harbour crane" if n < matching else "meadow goat") for n in range(passages))
    found = ranking.best(query_of(("harbour crane", 2)), passages, thorough=True)
    assert [each.strength for each in found] == pytest.approx([1] * matching)
