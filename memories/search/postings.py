"""Where terms occur, read from FTS5. Between searches, a part's catalogue and its commonest terms are cached."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memories.lib import caches
from memories.search import index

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

    def find(self, part: index.Part, terms: list[str], lowest: int = 0) -> TermPostings:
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

    def _current_catalogue(self, part: index.Part) -> Catalogue:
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


def _extended(old: Catalogue, part: index.Part) -> Catalogue:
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


def _read(part: index.Part, starts: dict[str, int]) -> dict[str, Occurrences]:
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
