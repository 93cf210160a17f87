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
MIN_IDF = 0.01  # for a term that half the documents have
PRIOR_SIZE = 100  # added to a project's size, or a word in one of two memories would count as common

_local = threading.local()


@dataclass(frozen=True)
class Rarities:
    """How much each term tells."""

    idfs: Numbers
    shares: Numbers  # of what all the query's terms tell


@dataclass(frozen=True)
class Scores:
    """The documents of one part that have any of the query's terms, in order."""

    documents: Ids
    values: Numbers
    shares: Numbers  # of the query's terms, with rare ones counting for more
    weights: Numbers

    def best(self, count: int, among: Ids | None = None) -> list[int]:
        """Of equals, the newest."""
        rows = np.arange(len(self.documents))
        if among is not None:
            rows = rows[np.isin(self.documents, among)]
        weighted = self.values[rows] * self.weights[rows]
        if len(rows) > count:
            is_good_enough = weighted >= np.partition(weighted, -count)[-count]
            rows, weighted = rows[is_good_enough], weighted[is_good_enough]
        order = np.argsort(weighted, kind="stable")[::-1][:count]
        return list(self.documents[rows[order]].tolist())

    def of(self, documents: list[int]) -> dict[int, tuple[float, float]]:
        """The score and the share of those that have any."""
        if not len(self.documents):
            return {}
        rows = postings.rows_of(np.array(documents, np.int64), self.documents)
        pairs = zip(self.values[rows].tolist(), self.shares[rows].tolist(), strict=True)
        return dict(zip(self.documents[rows].tolist(), pairs, strict=True))


def stems(words: Iterable[str]) -> list[str]:
    """Words as the index has them, each once. FTS5 gives its stemmer out only by way of a table."""
    if not hasattr(_local, "stemmer"):
        _local.stemmer = sqlite3.connect(":memory:")
        _local.stemmer.executescript(
            f"CREATE VIRTUAL TABLE words USING fts5(text, tokenize = '{index.TOKENIZER}', content = '');"
            "CREATE VIRTUAL TABLE stems USING fts5vocab(words, row);"
        )
    stemmer: sqlite3.Connection = _local.stemmer
    try:
        stemmer.execute("INSERT INTO words VALUES (?)", [" ".join(words)])
        return [stem for (stem,) in stemmer.execute("SELECT term FROM stems")]
    finally:
        stemmer.rollback()


def score(parts: Sequence[index.Part], words: Iterable[str], lowest: int = 0) -> list[Scores]:
    """For each part, as if they were all one. Documents before `lowest` are passed over."""
    terms = stems(words)
    found = [postings.keeper(part.build).find(part, terms, lowest) for part in parts]
    counts = np.zeros(len(terms))
    for one in found:
        counts += list(map(len, one.by_term))
    size = sum(part.size for part in parts)
    mean_length = sum(part.length for part in parts) / max(size, 1)
    rarities = _rarities(counts, size)
    return [_scores(one, rarities, mean_length) for one in found]


def _rarities(counts: Numbers, size: int) -> Rarities:
    """From how many documents have each term."""
    counts = np.minimum(counts, size)  # some may have been added since the size was read
    idfs = np.maximum(np.log((size - counts + 0.5) / (counts + 0.5)), MIN_IDF)
    amounts = np.log((size + PRIOR_SIZE) / (counts + 1))
    return Rarities(idfs, amounts / amounts.sum())


def _scores(found: postings.Found, rarities: Rarities, mean_length: float) -> Scores:
    catalogue = found.catalogue
    every = postings.joined(found.by_term)
    rows, frequencies = every.rows.astype(np.intp), every.frequencies
    counts = list(map(len, found.by_term))
    idfs, shares = rarities.idfs.repeat(counts), rarities.shares.repeat(counts)

    relative_lengths = catalogue.lengths[rows] / (mean_length or 1)
    damping = SATURATION * (1 - LENGTH_EFFECT + LENGTH_EFFECT * relative_lengths)
    values = np.bincount(rows, idfs * frequencies * (SATURATION + 1) / (frequencies + damping))
    matching = np.flatnonzero(values > 0)
    return Scores(
        documents=catalogue.documents[matching],
        values=values[matching].astype(np.float64, copy=False),
        shares=np.bincount(rows, shares)[matching].astype(np.float64, copy=False),
        weights=catalogue.weights[matching],
    )
