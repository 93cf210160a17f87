"""Scoring the candidates, by words and by meaning."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from operator import attrgetter

import numpy as np

from memories.index import analyzer, bm25, embedding, vectors
from memories.index.embedding import Vector
from memories.search.scopes import Area, Hit, newest_hits

# JOINED: Choosing a query's candidates: the best by words, the nearest in meaning, and those that have a literal.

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


POOLS = (50, 300, 1200)  # candidates from each of words and meaning; more only when those give too few rows
MEANING_WEIGHT = 0.7
CENTRING = 0.5  # the share of the candidates' mean vector that is taken out of each
MIN_SPREAD = 0.1  # so that a tiny difference between two candidates is not scaled up until it decides
LITERAL_BONUS = 0.15
DECISIVE_BONUS = 2
NUDGE = 1e-6  # puts one score just beside another

Ranker = Callable[[Candidates, analyzer.Query], list[Hit]]


@dataclass(frozen=True)
class Tier:
    """The hits of one pool, best first. Scores compare only within a tier."""

    hits: list[Hit]
    is_last: bool  # no match is left


def ranked_tiers(areas: Sequence[Area], query: analyzer.Query) -> Iterator[Tier]:
    """What each pool adds to the shallower ones. A row comes once, with its best document.

    Scores depend on the pool, so a deeper one may only add to the end, or pages would overlap.
    """
    seen: set[tuple[str, int]] = set()
    for tier in ranked_pools(areas, query, POOLS, _rank):
        new = []
        for hit in tier.hits:
            row = (hit.kind, hit.ref)
            if row not in seen:
                seen.add(row)
                new.append(hit)
        yield Tier(new, tier.is_last)


def ranked_pools(
    areas: Sequence[Area], query: analyzer.Query, pools: Sequence[int], ranker: Ranker, by_meaning: bool = True
) -> Iterator[Tier]:
    """Each pool whole, until one holds every match. With no text, the newest come first."""
    matcher = None
    if query.text.strip():
        matcher = Matcher(areas, query, by_meaning)
    for pool in pools:
        if matcher:
            found = matcher.candidates(pool)
            tier = Tier(ranker(found, query), is_last=found.is_all)
        else:
            hits = newest_hits(areas, pool)
            tier = Tier(hits, is_last=len(hits) < pool)
        yield tier
        if tier.is_last:
            return


def _rank(found: Candidates, query: analyzer.Query) -> list[Hit]:
    fuse_scores(found, MEANING_WEIGHT, CENTRING)
    add_literal_bonuses(found, query)
    return best_first(found.matches())


def best_first(hits: list[Hit]) -> list[Hit]:
    """Of equals, the newest."""
    return sorted(hits, key=attrgetter("score", "document"), reverse=True)


def fuse_scores(found: Candidates, meaning_weight: float, centring: float) -> None:
    """Give each hit one score from its words and its meaning."""
    closeness = {}
    if found.query_vector is not None and found.vectors:
        closeness = _closeness(found.query_vector, found.vectors, centring)
    words_weight = 1 - meaning_weight
    best_bm25 = max((hit.bm25 for hit in found.hits), default=0)
    scale = best_bm25 or 1
    for hit in found.hits:
        by_words = hit.bm25 / scale
        # Without a vector, a document is taken to be as close in meaning as it is in words.
        by_meaning = closeness.get(hit.document, by_words)
        hit.score = meaning_weight * by_meaning + words_weight * by_words
    if closeness and any(hit.is_foreign for hit in found.hits):
        _keep_places_by_words(found.hits)


def _keep_places_by_words(hits: list[Hit]) -> None:
    """Meaning may reorder English texts, but does not lift them over one that the model cannot read."""
    english_scores = [hit.score for hit in hits if not hit.is_foreign]
    english_scores.sort(reverse=True)
    english_ahead = 0
    for hit in sorted(hits, key=attrgetter("bm25"), reverse=True):
        if not hit.is_foreign:
            english_ahead += 1
        elif hit.bm25 and english_ahead < len(english_scores):
            just_above_the_next = english_scores[english_ahead] + NUDGE * hit.bm25
            hit.score = max(hit.score, just_above_the_next)


def add_literal_bonuses(found: Candidates, query: analyzer.Query) -> None:
    """A literal decides when it is the query. In a sentence it is a clue, which counts for more the rarer it is."""
    for documents in found.literals:
        if not documents:
            continue
        bonus: float = DECISIVE_BONUS
        if not query.is_exact:
            bonus = LITERAL_BONUS / math.sqrt(len(documents))
        for hit in found.hits:
            if hit.document in documents:
                hit.score += bonus


def _closeness(query: Vector, candidates: dict[int, Vector], centring: float) -> dict[int, float]:
    """From 0 to 1. What all the candidates have in common cannot tell them apart, so part of it is taken out first."""
    values = np.array(list(candidates.values()))
    common = values.mean(axis=0) * centring
    values -= common
    lengths = np.linalg.norm(values, axis=1)
    cosines = values @ (query - common) / lengths
    spread = max(np.ptp(cosines), MIN_SPREAD)
    scaled = 1 - (cosines.max() - cosines) / spread
    return dict(zip(candidates, scaled.tolist(), strict=True))
