"""Choosing a query's candidates: the best by words, the nearest in meaning, and those that have a literal."""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial

import numpy as np

from memories.index import analyzer, bm25, embedding, vectors
from memories.index.embedding import Vector
from memories.search.areas import Area, Hit

MIN_COSINE = 0.2  # for a document that shares no word with the query
MIN_COSINE_ALONE = 0.3  # when no document does
NEVER = math.inf  # as a least cosine: meaning alone makes no match
NO_WORDS_SHARED = (0, 0)  # as a score and a share


@dataclass
class Candidates:
    hits: list[Hit]
    literals: list[set[int]]  # the documents that have each
    query_vector: Vector | None
    vectors: dict[int, Vector]  # by document
    floor: float  # the least cosine for a hit that has no word in common with the query
    is_all: bool  # a deeper pool would have no more matches

    def matches(self) -> list[Hit]:
        """Those that have a word or a literal of the query, or are close enough in meaning."""
        with_a_literal = set().union(*self.literals)
        found = []
        for hit in self.hits:
            if hit.bm25 or hit.document in with_a_literal or _is_close(hit, self.floor):
                found.append(hit)
        return found


class Matcher:
    """One query in some areas. It is scored and embedded once, however deep a pool is asked for."""

    def __init__(self, areas: Sequence[Area], query: analyzer.Query, by_meaning: bool = True) -> None:
        self.areas = areas
        self.query = query
        self.model: embedding.Model | None = None
        self._embedding: Future[Vector] | None = None
        if by_meaning:
            self._begin_embedding()
        parts = [area.part for area in areas]
        lowest = min((area.allowed.lowest for area in areas), default=0)
        self.scores = bm25.score_parts(parts, query.words, lowest)

    def _begin_embedding(self) -> None:
        """Unless no area has vectors to compare the query's with."""
        models_used = {area.part.model for area in self.areas}
        if not any(models_used):
            return
        model = embedding.model_for_query(self.query)
        if model and model.name in models_used:
            self.model = model
            self._embedding = embedding.start_embedding(model, self.query.text)

    @property
    def vector(self) -> Vector | None:
        """Waits for the model, so whatever needs no vector is done first."""
        if not self._embedding:
            return None
        return self._embedding.result()

    def candidates(self, pool: int) -> Candidates:
        """The best `pool` by words and by meaning over all areas, and those that have a literal."""
        literals: list[set[int]] = [set() for _ in self.query.literals]
        hits: dict[int, Hit] = {}
        stored_vectors: dict[int, Vector] = {}
        near: set[int] = set()
        for area, scores in zip(self.areas, self.scores, strict=True):
            found = area.best(scores.best, pool)
            found += self._with_literals(area, pool, literals)
            matrix = self._matrix(area)
            nearest = self._nearest(area, matrix, pool)
            near.update(hit.document for hit in nearest)
            own = {hit.document: hit for hit in found + nearest}
            _set_word_scores(own, scores)
            stored_vectors |= self._set_cosines(own, matrix)
            hits |= own

        with_words = [hit for hit in hits.values() if hit.bm25]
        best_by_words = _best(with_words, _by_words, pool)
        best_by_meaning = _best([hits[document] for document in near], _by_meaning, pool)
        chosen = {hit.document for hit in best_by_words + best_by_meaning}
        chosen.update(*literals)

        floor = self._floor(has_word_matches=bool(best_by_words))
        close_enough = [hit for hit in best_by_meaning if _is_close(hit, floor)]
        largest_source = max(map(len, (best_by_words, close_enough, *literals)))
        return Candidates(
            hits=[hit for hit in hits.values() if hit.document in chosen],
            literals=literals,
            query_vector=self.vector,
            vectors={document: vector for document, vector in stored_vectors.items() if document in chosen},
            floor=floor,
            is_all=largest_source < pool,
        )

    def _matrix(self, area: Area) -> vectors.Matrix | None:
        if self.model and area.part.model == self.model.name:
            return vectors.load_matrix(area.part)
        return None

    def _nearest(self, area: Area, matrix: vectors.Matrix | None, pool: int) -> list[Hit]:
        if matrix is None or self.vector is None:
            return []
        return area.best(partial(matrix.nearest, self.vector), pool)

    def _with_literals(self, area: Area, pool: int, holders: list[set[int]]) -> list[Hit]:
        """The hits that have a literal. Their documents are also added to that literal's `holders`."""
        documents: set[int] = set()
        for literal, known in zip(self.query.literals, holders, strict=True):
            found = area.holding(literal, pool, thorough=self.query.is_exact)
            known.update(found)
            documents.update(found)
        return area.hits(sorted(documents))

    def _set_cosines(self, hits: dict[int, Hit], matrix: vectors.Matrix | None) -> dict[int, Vector]:
        """Give a cosine to those that have a vector, and return the vectors."""
        if matrix is None or self.vector is None:
            return {}
        stored = matrix.of(hits)
        if not stored:
            return {}
        cosines = np.array(list(stored.values())) @ self.vector
        for document, cosine in zip(stored, cosines.tolist(), strict=True):
            hits[document].cosine = cosine
        return stored

    def _floor(self, has_word_matches: bool) -> float:
        if not self.model:
            return NEVER
        if has_word_matches:
            return MIN_COSINE
        if self.model.knows(self.query.text):
            return MIN_COSINE_ALONE
        return NEVER


def _set_word_scores(hits: dict[int, Hit], scores: bm25.Scores) -> None:
    found = scores.of(list(hits))
    for document, hit in hits.items():
        hit.bm25, hit.share = found.get(document, NO_WORDS_SHARED)


def _is_close(hit: Hit, floor: float) -> bool:
    return hit.cosine is not None and hit.cosine >= floor


def _best(hits: Iterable[Hit], key: Callable[[Hit], tuple[float, int]], count: int) -> list[Hit]:
    return sorted(hits, key=key, reverse=True)[:count]


def _by_words(hit: Hit) -> tuple[float, int]:
    return hit.bm25 * hit.weight, hit.document


def _by_meaning(hit: Hit) -> tuple[float, int]:
    return hit.cosine or 0, hit.document
