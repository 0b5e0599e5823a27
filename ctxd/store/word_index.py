"""An inverted index with BM25 ranking: SQLite's FTS5, in memory.

It is no part of the database, so it ranks alike on every engine and leaves nothing on a disk.
"""

import sqlite3
import weakref
from collections.abc import Iterable, Sequence

_SCHEMA = """
PRAGMA temp_store = MEMORY;
CREATE VIRTUAL TABLE documents USING fts5(terms, content='', tokenize='ascii');
CREATE VIRTUAL TABLE vocabulary USING fts5vocab(documents, 'row');
"""
_BEST = """
SELECT rowid, -bm25(documents) AS score FROM documents WHERE documents MATCH ?
ORDER BY score DESC, rowid DESC LIMIT ?
"""


class WordIndex:
    """A term is letters and digits in lower case. One thread at a time may use an index."""

    def __init__(self) -> None:
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        self._connection.executescript(_SCHEMA)
        weakref.finalize(self, self._connection.close)

    def add(self, documents: Iterable[tuple[int, str]]) -> None:
        """Each is a new number, and terms with spaces between them."""
        with self._connection as connection:
            connection.executemany("INSERT INTO documents(rowid, terms) VALUES (?, ?)", documents)

    def documents_with(self, term: str) -> int:
        found = self._connection.execute("SELECT doc FROM vocabulary WHERE term = ?", [term])
        return int((found.fetchone() or [0])[0])

    def best(self, terms: Sequence[str], limit: int) -> list[tuple[int, float]]:
        """Numbers and scores. A term that is given twice counts twice."""
        query = " OR ".join(f'"{term}"' for term in terms)
        return self._connection.execute(_BEST, [query, limit]).fetchall() if terms else []
