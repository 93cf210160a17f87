"""Choosing a query's candidates: the best by words, the nearest in meaning, and those that have a literal."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from memories.models import Checkout
from memories.search import bm25, embedding, index, vectors, words
from memories.search.filters import Where
from memories.search.postings import Ids

FEW = 5
SPARE_SHARE = 0.2  # of a pool, asked for beyond it since some will be retired or deleted
LOOKED_AT_FOR_EACH = 4  # documents with a literal's words, for each that is wanted with the literal itself
MIN_COSINE = 0.2  # for a document that shares no word with the query
MIN_COSINE_ALONE = 0.3  # when no document does
IN_LIST = "IN (SELECT value FROM json_each(?))"


@dataclass(slots=True)
class Hit:
    document: int
    kind: str = ""
    ref: int = 0
    raw: str = ""
    bm25: float = 0
    cosine: float | None = None
    score: float = 0
    session: int = 0
    weight: float = 1
    share: float = 0  # of the query's words, with rare ones counting for more
    is_foreign: bool = False  # the model cannot read all of it
    checkout: Checkout | None = None  # the one to compare it with


@dataclass(frozen=True)
class Area:
    """What a search may see of one part of the index."""

    part: index.Part
    allowed: Where
    checkout: Checkout | None = None

    def hits(self, documents: Sequence[int]) -> list[Hit]:
        """For those that are allowed, in the same order."""
        if not documents:
            return []
        rows = self.part.db.execute(
            "SELECT d.id, kind, ref, session, weight, is_foreign FROM json_each(?) wanted "
            f"CROSS JOIN documents d ON d.id = wanted.value WHERE {self.allowed.sql}",
            [json.dumps(documents), *self.allowed.values],
        ).fetchall()
        return [
            Hit(document, kind, ref, session=session, weight=weight, is_foreign=is_foreign, checkout=self.checkout)
            for document, kind, ref, session, weight, is_foreign in rows
        ]

    @cached_property
    def documents(self) -> Ids:
        """All that are allowed. It takes a pass over the part."""
        select = f"SELECT group_concat(d.id) FROM documents d WHERE d.project = ? AND {self.allowed.sql}"
        [listed] = self.part.db.execute(select, [self.part.id, *self.allowed.values]).fetchone()
        return np.fromstring(listed or "", np.int64, sep=",")

    def best(self, choose: Callable[[int, Ids | None], list[int]], count: int) -> list[Hit]:
        """The first that are allowed of those that `choose` ranks. Usually most are, and no pass is needed."""
        if not self.allowed.is_narrow:
            asked = count + math.ceil(count * SPARE_SHARE)
            for _ in range(2):
                chosen = choose(asked, None)
                found = self.hits(chosen)
                if len(found) >= count or len(chosen) < asked:
                    return found[:count]
                asked *= LOOKED_AT_FOR_EACH
        return self.hits(choose(count, self.documents))


@dataclass
class Candidates:
    hits: list[Hit]
    literals: list[set[int]]  # the documents that have each
    query_vector: embedding.Vector | None = None
    vectors: dict[int, embedding.Vector] = field(default_factory=dict)
    floor: float = math.inf  # the cosine that it takes without a word in common
    is_all: bool = False  # a deeper pool would have no more matches

    def matches(self) -> list[Hit]:
        exact = set().union(*self.literals)
        return [hit for hit in self.hits if hit.bm25 or hit.document in exact or (hit.cosine or 0) >= self.floor]


class Matcher:
    """One query in some areas. It is scored and embedded once, however deep a pool is asked for."""

    def __init__(self, areas: Sequence[Area], query: words.Query, by_meaning: bool = True) -> None:
        self.areas = areas
        self.query = query
        names = {area.part.model for area in areas}
        model = model_for(query) if by_meaning and any(names) else None
        self.model = model if model and model.name in names else None
        self._vector = embedding.begin(self.model, query.text) if self.model else None
        lowest = min((area.allowed.lowest for area in areas), default=0)
        self.scores = bm25.score([area.part for area in areas], query.words, lowest)

    @property
    def vector(self) -> embedding.Vector | None:
        """Waits for the model, so whatever needs no vector is done first."""
        return self._vector.result() if self._vector else None

    def candidates(self, pool: int) -> Candidates:
        found = Candidates([], [set() for _ in self.query.literals])
        hits: dict[int, Hit] = {}
        near: set[int] = set()
        for area, scores in zip(self.areas, self.scores, strict=True):
            worded = [*area.best(scores.best, pool), *self._exact(area, pool, found.literals)]
            matrix = self._matrix(area)
            nearest = self._nearest(area, matrix, pool)
            near.update(hit.document for hit in nearest)
            own = {hit.document: hit for hit in [*worded, *nearest]}
            by_words = scores.of(list(own))
            for hit in own.values():
                hit.bm25, hit.share = by_words.get(hit.document, (0, 0))
            found.vectors |= self._compare(matrix, own)
            hits |= own

        best_by_words = sorted((hit for hit in hits.values() if hit.bm25), key=_by_words, reverse=True)[:pool]
        best_by_meaning = sorted((hits[document] for document in near), key=_by_meaning, reverse=True)[:pool]
        chosen = set().union(*found.literals, (hit.document for hit in [*best_by_words, *best_by_meaning]))
        found.hits = [hit for hit in hits.values() if hit.document in chosen]
        found.vectors = {document: vector for document, vector in found.vectors.items() if document in chosen}
        found.query_vector = self.vector
        found.floor = self._floor(has_word_matches=bool(best_by_words))
        close_enough = [hit for hit in best_by_meaning if (hit.cosine or 0) >= found.floor]
        found.is_all = all(len(some) < pool for some in (best_by_words, close_enough, *found.literals))
        return found

    def _matrix(self, area: Area) -> vectors.Matrix | None:
        is_comparable = self.model and area.part.model == self.model.name
        return vectors.matrix(area.part) if is_comparable else None

    def _nearest(self, area: Area, matrix: vectors.Matrix | None, pool: int) -> list[Hit]:
        if matrix is None or self.vector is None:
            return []
        return area.best(partial(matrix.nearest, self.vector), pool)

    def _exact(self, area: Area, pool: int, holders: list[set[int]]) -> list[Hit]:
        """Those that have a literal. They are added to that literal's `holders`."""
        documents: set[int] = set()
        for literal, known in zip(self.query.literals, holders, strict=True):
            found = holding(area.part, literal, area.allowed, pool, thorough=self.query.is_exact)
            known |= found
            documents |= found
        return area.hits(sorted(documents))

    def _compare(self, matrix: vectors.Matrix | None, hits: dict[int, Hit]) -> dict[int, embedding.Vector]:
        """Give a cosine to those that have a vector, and return the vectors."""
        if matrix is None or self.vector is None:
            return {}
        stored = matrix.of(hits)
        if stored:
            cosines = np.array(list(stored.values())) @ self.vector
            for document, cosine in zip(stored, cosines.tolist(), strict=True):
                hits[document].cosine = cosine
        return stored

    def _floor(self, has_word_matches: bool) -> float:
        if not self.model:
            return math.inf
        if has_word_matches:
            return MIN_COSINE
        return MIN_COSINE_ALONE if self.model.knows(self.query.text) else math.inf


def model_for(query: words.Query) -> embedding.Model | None:
    """If it is there, and can read the query."""
    is_readable = query.is_latin and words.is_english_enough(query.text)
    return embedding.model() if is_readable else None


def _by_words(hit: Hit) -> tuple[float, int]:
    return hit.bm25 * hit.weight, hit.document


def _by_meaning(hit: Hit) -> tuple[float, int]:
    return hit.cosine or 0, hit.document


def holding(part: index.Part, literal: str, allowed: Where, pool: int, thorough: bool = False) -> set[int]:
    """The newest documents that have a literal letter for letter."""
    phrase = words.phrase(literal[: words.SHORT_HASH_CHARS] if words.HASH.fullmatch(literal) else literal)
    limit = pool * LOOKED_AT_FOR_EACH

    def look(condition: Where) -> tuple[set[int], bool]:
        rows = _newest_with(part, phrase, "d.id, t.raw", condition, limit)
        found = [document for document, raw in rows if words.holds(words.flatten(raw), literal)]
        return set(found[:pool]), len(rows) == limit

    found, there_are_more = look(allowed)
    if thorough and there_are_more and len(found) < FEW:  # the word is common and its spelling is not, as in --force
        found |= look(allowed.also("instr(lower(t.raw), ?)", literal))[0]
    return found


def citing(part: index.Part, path: str, allowed: Where, count: int) -> list[int]:
    """The newest rows that cite a file. Its words are in their text, which spares a pass over every document."""
    cites = allowed.also("instr(d.files, ?)", f"/{path.strip('/')}/\n")
    return [ref for ref, _ in _newest_with(part, words.phrase(path), "d.ref, ''", cites, count)]


def _newest_with(part: index.Part, phrase: str, columns: str, allowed: Where, count: int) -> list[tuple[int, str]]:
    # CROSS JOIN keeps the word table as the outer loop.
    return part.db.execute(
        f"SELECT {columns} FROM {part.table} w CROSS JOIN documents d ON d.id = w.rowid "
        "CROSS JOIN texts t ON t.document = d.id "
        f"WHERE {part.table} MATCH ? AND w.rowid >= ? AND {allowed.sql} ORDER BY w.rowid DESC LIMIT ?",
        [phrase, allowed.lowest, *allowed.values, count],
    ).fetchall()


def newest(areas: Sequence[Area], count: int) -> list[Hit]:
    dated = []
    for area in areas:
        select = f"SELECT id, created FROM documents d WHERE d.project = ? AND {area.allowed.sql}"
        values = [area.part.id, *area.allowed.values, count]
        times = dict(area.part.db.execute(f"{select} ORDER BY created DESC, id DESC LIMIT ?", values))
        dated += [(times[hit.document], hit.document, hit) for hit in area.hits(list(times))]
    return [hit for *_, hit in sorted(dated, reverse=True)[:count]]


def read_texts(hits: Collection[Hit]) -> None:
    if hits:
        wanted = json.dumps([hit.document for hit in hits])
        texts = dict(index.connect().execute(f"SELECT document, raw FROM texts WHERE document {IN_LIST}", [wanted]))
        for hit in hits:
            hit.raw = texts.get(hit.document, "")
