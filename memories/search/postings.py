"""Where terms occur, read from FTS5. Between searches, a part's catalogue and its commonest terms are kept."""

import json
import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from memories.search import index

CACHED_PARTS = 16
COMMON = 1000  # places; a term with fewer is read each time
MAX_KEPT_PLACES = 2_000_000  # for one part, at eight bytes each

Ids = NDArray[np.int64]
Numbers = NDArray[np.float64]
Places = NDArray[np.int64]  # in order: twice the document's id for each occurrence, and one more if it is in the title
NO_PLACES: Places = np.empty(0, np.int64)


@dataclass(frozen=True)
class Catalogue:
    """A part's documents, in order. Deleted ones stay, and a search filters them out."""

    documents: Ids
    lengths: Numbers
    weights: Numbers


EMPTY = Catalogue(np.empty(0, np.int64), np.empty(0), np.empty(0))


@dataclass(frozen=True)
class Kept:
    places: Places
    cursor: int  # of the part, when they were read


class Keeper:
    """A document's text never changes and its id is never reused, so what is kept only needs adding to."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.cursor = 0
        self.held = EMPTY
        self.common: dict[str, Kept] = {}  # the least recently used first

    def places(self, part: index.Part, terms: list[str], lowest: int = 0) -> list[Places]:
        """Of each term, in the documents from `lowest` on."""
        if lowest:
            return _read(part, dict.fromkeys(terms, lowest))
        with self.lock:
            kept = {term: self.common[term] for term in terms if term in self.common}
        found = {term: one.places for term, one in kept.items()}
        starts = {term: 0 for term in terms if term not in kept}
        starts |= {term: int(one.places[-1]) // 2 + 1 for term, one in kept.items() if one.cursor != part.cursor}
        for term, new in zip(starts, _read(part, starts), strict=True):
            found[term] = np.concatenate([found[term], new]) if term in found else new
        self._keep({term: Kept(places, part.cursor) for term, places in found.items() if len(places) >= COMMON})
        return [found[term] for term in terms]

    def _keep(self, used: dict[str, Kept]) -> None:
        with self.lock:
            for term, kept in used.items():
                self.common.pop(term, None)
                self.common[term] = kept
            size = sum(len(kept.places) for kept in self.common.values())
            while size > MAX_KEPT_PLACES:
                size -= len(self.common.pop(next(iter(self.common))).places)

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


def _read(part: index.Part, starts: dict[str, int]) -> list[Places]:
    """Each term's places, from that document on. They come as one string, since a row costs Python too much."""
    if not starts:
        return []
    places = f"SELECT group_concat(doc * 2 + (col = 'title')) FROM {part.terms_table} WHERE term = asked.key"
    later = f"{places} AND doc >= asked.value"
    query = f"SELECT CASE asked.value WHEN 0 THEN ({places}) ELSE ({later}) END FROM json_each(?) asked"
    rows = part.db.execute(query, [json.dumps(starts)]).fetchall()
    return [np.fromstring(listed or "", np.int64, sep=",") for (listed,) in rows]
