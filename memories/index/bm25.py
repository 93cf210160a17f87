"""Where terms occur, read from FTS5. Between searches, a part's catalogue and its commonest terms are cached."""

import json
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memories.index import index_file
from memories.lib import caches

CACHED_PARTS = 16
MIN_DOCUMENTS_TO_CACHE = 300  # documents; a term in fewer is read each time
MAX_CACHED_POSTINGS = 2_000_000  # for one part, at eight bytes each
TITLE_WEIGHT = 3.0
CATALOGUE_ROW = np.dtype([("id", np.int64), ("length", np.float64), ("weight", np.float64)])

Ids = NDArray[np.int64]
Numbers = NDArray[np.float64]
# A term's occurrences, in order. Each is a document's id shifted left, with the lowest bit set if it is in the title.
Occurrences = NDArray[np.int64]


@dataclass(frozen=True)
class Catalogue:
    """A part's documents, in order. Deleted ones stay, and a search filters them out."""

    documents: Ids
    lengths: Numbers
    weights: Numbers

    def last_document(self) -> int:
        if not len(self.documents):
            return 0
        return int(self.documents[-1])


EMPTY_CATALOGUE = Catalogue(
    documents=np.empty(0, np.int64),
    lengths=np.empty(0),
    weights=np.empty(0),
)


@dataclass(frozen=True)
class Postings:
    """The documents that have a term, in order."""

    rows: NDArray[np.int32]  # in the catalogue
    frequencies: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.rows)


NO_POSTINGS = Postings(
    rows=np.empty(0, np.int32),
    frequencies=np.empty(0, np.float32),
)


@dataclass(frozen=True)
class CachedTerm:
    postings: Postings
    last_document: int
    cursor: int  # of the part, when they were read


@dataclass(frozen=True)
class TermPostings:
    catalogue: Catalogue
    by_term: list[Postings]

    def counts(self) -> list[int]:
        """How many documents have each term."""
        return [len(postings.rows) for postings in self.by_term]


class PartCache:
    """A document's text never changes and its id is never reused, so what is cached only needs adding to."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.catalogue = EMPTY_CATALOGUE
        self.cursor = 0  # of the part, when the catalogue was read
        self.terms: dict[str, CachedTerm] = {}  # the least recently used first
        self.size = 0  # their postings

    def find(self, part: index_file.Part, terms: list[str], lowest: int = 0) -> TermPostings:
        """In the documents from `lowest` on. The cache holds whole lists, so it is only used without that."""
        cached = {}
        if not lowest:
            cached = self._cached(terms)
        starts = {}
        for term in terms:
            if term not in cached:
                starts[term] = lowest
            elif cached[term].cursor != part.cursor:
                starts[term] = cached[term].last_document + 1
        fresh = _read(part, starts)
        if not cached and not any(map(len, fresh.values())):
            return TermPostings(EMPTY_CATALOGUE, [NO_POSTINGS] * len(terms))

        catalogue = self._current_catalogue(part)  # after the occurrences, so that it has all their documents
        found = {term: entry.postings for term, entry in cached.items()}
        for term, occurrences in fresh.items():
            postings = _counted(occurrences, catalogue)
            if term in found:
                postings = join_postings([found[term], postings])
            found[term] = postings
        if not lowest:
            self._keep_common(found, catalogue, part.cursor)
        return TermPostings(catalogue, [found[term] for term in terms])

    def _cached(self, terms: list[str]) -> dict[str, CachedTerm]:
        with self.lock:
            return {term: self.terms[term] for term in terms if term in self.terms}

    def _keep_common(self, used: dict[str, Postings], catalogue: Catalogue, cursor: int) -> None:
        with self.lock:
            for term, postings in used.items():
                if len(postings) < MIN_DOCUMENTS_TO_CACHE:
                    continue
                self._drop(term)  # so that it becomes the most recently used
                last_document = catalogue.documents[postings.rows[-1]]
                self.terms[term] = CachedTerm(postings, int(last_document), cursor)
                self.size += len(postings)
            while self.size > MAX_CACHED_POSTINGS:
                least_recent = next(iter(self.terms))
                self._drop(least_recent)

    def _drop(self, term: str) -> None:
        entry = self.terms.pop(term, None)
        if entry:
            self.size -= len(entry.postings)

    def _current_catalogue(self, part: index_file.Part) -> Catalogue:
        with self.lock:
            query = "SELECT max(cursor) FROM projects WHERE id = ?"
            [cursor] = part.db.execute(query, [part.id]).fetchone()
            if cursor != self.cursor:
                self.catalogue = _extended(self.catalogue, part)
                self.cursor = cursor
            return self.catalogue


@caches.memoize(CACHED_PARTS)
def part_cache(build: str) -> PartCache:
    return PartCache()


def _extended(old: Catalogue, part: index_file.Part) -> Catalogue:
    # `active` is named so that SQLite can use its index to reach the new documents.
    rows = part.db.execute(
        "SELECT id, length, weight FROM documents WHERE project = ? AND active IN (0, 1) AND id > ?",
        [part.id, old.last_document()],
    )
    new = np.fromiter(rows, dtype=CATALOGUE_ROW)
    new = new[np.argsort(new["id"])]
    return Catalogue(
        documents=np.concatenate([old.documents, new["id"]]),
        lengths=np.concatenate([old.lengths, new["length"]]),
        weights=np.concatenate([old.weights, new["weight"]]),
    )


def join_postings(lists: Sequence[Postings]) -> Postings:
    if not lists:
        return NO_POSTINGS
    rows = [postings.rows for postings in lists]
    frequencies = [postings.frequencies for postings in lists]
    return Postings(np.concatenate(rows), np.concatenate(frequencies))


def _counted(occurrences: Occurrences, catalogue: Catalogue) -> Postings:
    if not len(occurrences) or not len(catalogue.documents):
        return NO_POSTINGS
    document_of_each = occurrences >> 1
    is_in_title = occurrences & 1
    weights = np.where(is_in_title, TITLE_WEIGHT, 1)

    starts = np.flatnonzero(np.diff(document_of_each, prepend=0))  # where each document's occurrences begin
    documents = document_of_each[starts]
    frequencies = np.add.reduceat(weights, starts)

    rows = positions_in(documents, catalogue.documents)
    is_there = catalogue.documents[rows] == documents  # or it was deleted between the two reads
    return Postings(
        rows=rows[is_there].astype(np.int32),
        frequencies=frequencies[is_there].astype(np.float32),
    )


def positions_in(wanted: Ids, ordered: Ids) -> NDArray[np.intp]:
    """Where each is or, if it is missing, a row beside where it would be."""
    last_row = len(ordered) - 1
    return np.minimum(ordered.searchsorted(wanted), last_row)


def _read(part: index_file.Part, starts: dict[str, int]) -> dict[str, Occurrences]:
    """Each term's occurrences, from that document on. They come as one string, since a row each is slow in Python."""
    if not starts:
        return {}
    every = f"SELECT group_concat(doc * 2 + (col = 'title')) FROM {part.terms_table} WHERE term = asked.key"
    later = f"{every} AND doc >= asked.value"
    query = f"SELECT CASE asked.value WHEN 0 THEN ({every}) ELSE ({later}) END FROM json_each(?) asked"
    rows = part.db.execute(query, [json.dumps(starts)]).fetchall()
    occurrences = {}
    for term, (listed,) in zip(starts, rows, strict=True):
        occurrences[term] = parse_numbers(listed)
    return occurrences


def parse_numbers(listed: str | None) -> NDArray[np.int64]:
    """The result of SQLite's `group_concat`, which is NULL for no rows."""
    return np.fromstring(listed or "", np.int64, sep=",")


# JOINED: Scoring by words. FTS5 keeps the postings; its own `bm25()` is slower, and cannot compare two tables.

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
        rows = positions_in(np.array(documents, np.int64), self.documents)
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
                f"CREATE VIRTUAL TABLE words USING fts5(text, tokenize = '{index_file.TOKENIZER}', content = '');"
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


def score_parts(parts: Sequence[index_file.Part], words: Iterable[str], lowest: int = 0) -> list[Scores]:
    """For each part, as if they were all one. Documents before `lowest` are passed over."""
    terms = stem_words(words)
    found_by_part = []
    counts = np.zeros(len(terms))
    size = 0
    length = 0
    for part in parts:
        found = part_cache(part.build).find(part, terms, lowest)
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


def _scores(found: TermPostings, rarities: Rarities, mean_length: float) -> Scores:
    catalogue = found.catalogue
    # Each of these arrays has an item for every posting of every term.
    every = join_postings(found.by_term)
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
