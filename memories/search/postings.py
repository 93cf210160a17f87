"""Where terms occur, read from FTS5. Between searches, a part's catalogue and its commonest terms are kept."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memories.search import index

CACHED_PARTS = 16
COMMON = 300  # documents; a term in fewer is read each time
MAX_KEPT_POSTINGS = 2_000_000  # for one part, at eight bytes each
TITLE_WEIGHT = 3.0

Ids = NDArray[np.int64]
Numbers = NDArray[np.float64]
Places = NDArray[np.int64]  # in order: twice the document's id for each occurrence, and one more if it is in the title


@dataclass(frozen=True)
class Catalogue:
    """A part's documents, in order. Deleted ones stay, and a search filters them out."""

    documents: Ids
    lengths: Numbers
    weights: Numbers


EMPTY = Catalogue(np.empty(0, np.int64), np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Postings:
    """The documents that have a term, in order."""

    rows: NDArray[np.int32]  # in the catalogue
    frequencies: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.rows)


NONE = Postings(np.empty(0, np.int32), np.empty(0, np.float32))


@dataclass(frozen=True)
class Kept:
    postings: Postings
    last_document: int
    cursor: int  # of the part, when they were read


@dataclass(frozen=True)
class Found:
    catalogue: Catalogue
    by_term: list[Postings]


class Keeper:
    """A document's text never changes and its id is never reused, so what is kept only needs adding to."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.cursor = 0
        self.held = EMPTY
        self.common: dict[str, Kept] = {}  # the least recently used first
        self.size = 0  # their postings

    def find(self, part: index.Part, terms: list[str], lowest: int = 0) -> Found:
        """In the documents from `lowest` on."""
        with self.lock:
            kept = {term: self.common[term] for term in terms if term in self.common and not lowest}
        starts = {term: lowest for term in terms if term not in kept}
        starts |= {term: one.last_document + 1 for term, one in kept.items() if one.cursor != part.cursor}
        unread = dict(zip(starts, _read(part, starts), strict=True))
        if not (kept or any(map(len, unread.values()))):
            return Found(EMPTY, [NONE] * len(terms))

        catalogue = self.catalogue(part)
        found = {term: one.postings for term, one in kept.items()}
        for term, places in unread.items():
            new = _counted(places, catalogue)
            found[term] = joined([found[term], new]) if term in found else new
        if not lowest:
            self._keep(found, catalogue, part.cursor)
        return Found(catalogue, [found[term] for term in terms])

    def _keep(self, used: dict[str, Postings], catalogue: Catalogue, cursor: int) -> None:
        with self.lock:
            for term, postings in used.items():
                if len(postings) >= COMMON:
                    self._drop(term)
                    self.common[term] = Kept(postings, int(catalogue.documents[postings.rows[-1]]), cursor)
                    self.size += len(postings)
            while self.size > MAX_KEPT_POSTINGS:
                self._drop(next(iter(self.common)))

    def _drop(self, term: str) -> None:
        if kept := self.common.pop(term, None):
            self.size -= len(kept.postings)

    def catalogue(self, part: index.Part) -> Catalogue:
        """Ask for it after the places, so that it has all their documents."""
        with self.lock:
            [cursor] = part.db.execute("SELECT max(cursor) FROM projects WHERE id = ?", [part.id]).fetchone()
            if cursor != self.cursor:
                self.held, self.cursor = self._extended(part), cursor
            return self.held

    def _extended(self, part: index.Part) -> Catalogue:
        last = int(self.held.documents[-1]) if len(self.held.documents) else 0
        # `active` is named so that its index leads to the new documents.
        rows = part.db.execute(
            "SELECT id, length, weight FROM documents WHERE project = ? AND active IN (0, 1) AND id > ?",
            [part.id, last],
        )
        new = np.fromiter(rows, dtype=[("id", np.int64), ("length", np.float64), ("weight", np.float64)])
        new = new[np.argsort(new["id"])]
        return Catalogue(
            documents=np.concatenate([self.held.documents, new["id"]]),
            lengths=np.concatenate([self.held.lengths, new["length"]]),
            weights=np.concatenate([self.held.weights, new["weight"]]),
        )


@lru_cache(maxsize=CACHED_PARTS)
def keeper(build: str) -> Keeper:
    return Keeper()


def joined(lists: Sequence[Postings]) -> Postings:
    return Postings(
        rows=np.concatenate([one.rows for one in (NONE, *lists)]),
        frequencies=np.concatenate([one.frequencies for one in (NONE, *lists)]),
    )


def _counted(places: Places, catalogue: Catalogue) -> Postings:
    if not (len(places) and len(catalogue.documents)):
        return NONE
    documents, is_in_title = places >> 1, places & 1
    starts = np.flatnonzero(np.diff(documents, prepend=0))
    frequencies = np.add.reduceat(np.where(is_in_title, TITLE_WEIGHT, 1), starts)
    rows = rows_of(documents[starts], catalogue.documents)
    is_there = catalogue.documents[rows] == documents[starts]  # or it was deleted between the two reads
    return Postings(rows[is_there].astype(np.int32), frequencies[is_there].astype(np.float32))


def rows_of(wanted: Ids, ordered: Ids) -> NDArray[np.intp]:
    """Where each is or, if it is missing, a row beside where it would be."""
    return np.minimum(ordered.searchsorted(wanted), len(ordered) - 1)


def _read(part: index.Part, starts: dict[str, int]) -> list[Places]:
    """Each term's places, from that document on. They come as one string, since a row costs Python too much."""
    if not starts:
        return []
    places = f"SELECT group_concat(doc * 2 + (col = 'title')) FROM {part.terms_table} WHERE term = asked.key"
    later = f"{places} AND doc >= asked.value"
    query = f"SELECT CASE asked.value WHEN 0 THEN ({places}) ELSE ({later}) END FROM json_each(?) asked"
    rows = part.db.execute(query, [json.dumps(starts)]).fetchall()
    return [np.fromstring(listed or "", np.int64, sep=",") for (listed,) in rows]
