"""Scoring by words. FTS5 keeps the postings; its own `bm25()` is slower, and cannot compare two tables."""

import sqlite3
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from memories.search import index, postings
from memories.search.postings import Ids, Numbers

SATURATION = 1.2  # BM25's k1
LENGTH_EFFECT = 0.5  # BM25's b
IDF_SMOOTHING = 0.5
MIN_IDF = 0.01  # for a term that half the documents have
PRIOR_SIZE = 100  # added to a project's size, or a word in one of two memories would count as common


@dataclass(frozen=True)
class Rarities:
    """How much a match on each of the query's terms counts."""

    idfs: Numbers
    shares: Numbers  # they add up to 1


@dataclass(frozen=True)
class Scores:
    """The documents of one part that have any of the query's terms, in order."""

    documents: Ids
    values: Numbers
    shares: Numbers  # of the query's terms, with rare ones counting for more
    weights: Numbers

    def best(self, count: int, among: Ids | None = None) -> list[int]:
        """The best documents first and, of equals, the newest."""
        rows = np.arange(len(self.documents))
        if among is not None:
            rows = rows[np.isin(self.documents, among)]
        weighted = self.values[rows] * self.weights[rows]
        if len(rows) > count:  # only those that can be among the best are sorted
            threshold = np.partition(weighted, -count)[-count]
            is_good_enough = weighted >= threshold
            rows = rows[is_good_enough]
            weighted = weighted[is_good_enough]
        descending = np.argsort(weighted, kind="stable")[::-1]
        best_rows = rows[descending[:count]]
        return list(self.documents[best_rows].tolist())

    def of(self, documents: list[int]) -> dict[int, tuple[float, float]]:
        """The score and the share of those that have any."""
        if not len(self.documents):
            return {}
        rows = postings.positions_in(np.array(documents, np.int64), self.documents)
        found = self.documents[rows].tolist()
        values = self.values[rows].tolist()
        shares = self.shares[rows].tolist()
        pairs = zip(values, shares, strict=True)
        return dict(zip(found, pairs, strict=True))


class _Stemmer(threading.local):
    """FTS5 offers its stemmer only through a table, so each thread has a small one in memory."""

    db: sqlite3.Connection | None = None

    def connect(self) -> sqlite3.Connection:
        if not self.db:
            self.db = sqlite3.connect(":memory:")
            self.db.executescript(
                f"CREATE VIRTUAL TABLE words USING fts5(text, tokenize = '{index.TOKENIZER}', content = '');"
                "CREATE VIRTUAL TABLE stems USING fts5vocab(words, row);"
            )
        return self.db


_stemmer = _Stemmer()


def stem_words(words: Iterable[str]) -> list[str]:
    """Words as the index has them, each once."""
    db = _stemmer.connect()
    try:
        db.execute("INSERT INTO words VALUES (?)", [" ".join(words)])
        return [stem for (stem,) in db.execute("SELECT term FROM stems")]
    finally:
        db.rollback()


def score_parts(parts: Sequence[index.Part], words: Iterable[str], lowest: int = 0) -> list[Scores]:
    """For each part, as if they were all one. Documents before `lowest` are passed over."""
    terms = stem_words(words)
    found_by_part = []
    counts = np.zeros(len(terms))
    size = 0
    length = 0
    for part in parts:
        found = postings.part_cache(part.build).find(part, terms, lowest)
        found_by_part.append(found)
        counts += found.counts()
        size += part.size
        length += part.length
    mean_length = length / max(size, 1)
    rarities = _rarities(counts, size)
    return [_scores(found, rarities, mean_length) for found in found_by_part]


def _rarities(counts: Numbers, size: int) -> Rarities:
    """From how many documents have each term."""
    counts = np.minimum(counts, size)  # some may have been added since the size was read
    odds = (size - counts + IDF_SMOOTHING) / (counts + IDF_SMOOTHING)
    idfs = np.maximum(np.log(odds), MIN_IDF)
    amounts = np.log((size + PRIOR_SIZE) / (counts + 1))
    return Rarities(idfs, shares=amounts / amounts.sum())


def _scores(found: postings.TermPostings, rarities: Rarities, mean_length: float) -> Scores:
    catalogue = found.catalogue
    # Each of these arrays has an item for every posting of every term.
    every = postings.join_postings(found.by_term)
    counts = found.counts()
    rows = every.rows.astype(np.intp)
    frequencies = every.frequencies
    idfs = rarities.idfs.repeat(counts)
    term_shares = rarities.shares.repeat(counts)
    relative_lengths = catalogue.lengths[rows] / (mean_length or 1)
    damping = SATURATION * (1 - LENGTH_EFFECT + LENGTH_EFFECT * relative_lengths)
    term_values = idfs * frequencies * (SATURATION + 1) / (frequencies + damping)

    # Summed for each document.
    values = np.bincount(rows, term_values).astype(np.float64, copy=False)
    shares = np.bincount(rows, term_shares).astype(np.float64, copy=False)
    matching = np.flatnonzero(values > 0)
    return Scores(
        documents=catalogue.documents[matching],
        values=values[matching],
        shares=shares[matching],
        weights=catalogue.weights[matching],
    )
