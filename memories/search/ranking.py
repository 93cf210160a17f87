"""Scoring the candidates, by words and by meaning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from memories.search import bm25, embedding, index, matching, words
from memories.search.bm25 import PRIOR_SIZE as PRIOR_SIZE
from memories.search.filters import Filters as Filters
from memories.search.filters import Where as Where
from memories.search.filters import where as where
from memories.search.matching import FEW as FEW
from memories.search.matching import MIN_COSINE as MIN_COSINE
from memories.search.matching import MIN_COSINE_ALONE as MIN_COSINE_ALONE
from memories.search.matching import Area, Matcher
from memories.search.matching import Candidates as Candidates
from memories.search.matching import Hit as Hit
from memories.search.matching import citing as citing
from memories.search.matching import holding as holding
from memories.search.postings import TITLE_WEIGHT as TITLE_WEIGHT

POOLS = (50, 300, 1200)  # candidates from each of words and meaning; more only when those give too few rows
MEANING_WEIGHT = 0.7
CENTRING = 0.5
MIN_SPREAD = 0.1  # so that a trifling difference between two candidates is not scaled up to decide
LITERAL_BONUS = 0.15
DECISIVE_BONUS = 2
NUDGE = 1e-6  # puts one score just beside another


@dataclass(frozen=True)
class Tier:
    """The rows that a pool adds to the shallower ones, best first. Scores compare only within a tier."""

    hits: list[Hit]
    is_last: bool  # no match is left


def tiers(areas: Sequence[Area], query: words.Query) -> Iterator[Tier]:
    """Scores depend on the pool, so a deeper one only adds to the end. That keeps pages from overlapping.

    A row comes once, with its best document. With no text, the newest come first.
    """
    matcher = Matcher(areas, query) if query.text.strip() else None
    seen: set[tuple[str, int]] = set()
    for pool in POOLS:
        if matcher:
            found = matcher.candidates(pool)
            ranked, is_last = _ranked(found, query), found.is_all
        else:
            ranked = matching.newest(areas, pool)
            is_last = len(ranked) < pool
        new = []
        for hit in ranked:
            if (hit.kind, hit.ref) not in seen:
                seen.add((hit.kind, hit.ref))
                new.append(hit)
        yield Tier(new, is_last)
        if is_last:
            return


def _ranked(found: Candidates, query: words.Query) -> list[Hit]:
    fuse(found, MEANING_WEIGHT, CENTRING)
    add_literals(found, query)
    return sorted(found.matches(), key=lambda hit: (hit.score, hit.document), reverse=True)


def fuse(found: Candidates, meaning_weight: float, centring: float) -> None:
    closeness = {} if found.query_vector is None else _closeness(found.query_vector, found.vectors, centring)
    best = max((hit.bm25 for hit in found.hits), default=0) or 1
    for hit in found.hits:
        by_words = hit.bm25 / best
        # Without a vector, a document is taken to be as close in meaning as it is in words.
        by_meaning = closeness.get(hit.document, by_words)
        hit.score = meaning_weight * by_meaning + (1 - meaning_weight) * by_words
    if closeness and any(hit.is_foreign for hit in found.hits):
        _keep_places_by_words(found.hits)


def _keep_places_by_words(hits: list[Hit]) -> None:
    """Meaning may reorder English texts, but does not lift them over one that the model cannot read."""
    english_scores = sorted((hit.score for hit in hits if not hit.is_foreign), reverse=True)
    english_ahead = 0
    for hit in sorted(hits, key=lambda hit: hit.bm25, reverse=True):
        if not hit.is_foreign:
            english_ahead += 1
        elif hit.bm25 and english_ahead < len(english_scores):
            hit.score = max(hit.score, english_scores[english_ahead] + NUDGE * hit.bm25)


def add_literals(found: Candidates, query: words.Query) -> None:
    """A literal decides when it is the query. In a sentence it is a clue, which counts for more the rarer it is."""
    for documents in filter(None, found.literals):
        bonus = DECISIVE_BONUS if query.is_exact else LITERAL_BONUS / len(documents) ** 0.5
        for hit in found.hits:
            if hit.document in documents:
                hit.score += bonus


def _closeness(query: embedding.Vector, candidates: dict[int, embedding.Vector], centring: float) -> dict[int, float]:
    """From 0 to 1. What all the candidates have in common cannot tell them apart, so part of it is taken out first."""
    if not candidates:
        return {}
    values = np.array(list(candidates.values()))
    common = values.mean(axis=0) * centring
    values -= common
    cosines = values @ (query - common) / np.linalg.norm(values, axis=1)
    scaled = 1 - (cosines.max() - cosines) / max(np.ptp(cosines), MIN_SPREAD)
    return dict(zip(candidates, scaled.tolist(), strict=True))


# For programs that search one part. Pilot's own searches go by areas.

MAX_POSTINGS = 3000  # no longer limits: every posting is scored, and nothing is cached
CACHED_COUNTS = 50_000


def candidates(part: index.Part, query: words.Query, allowed: Where, pool: int, by_meaning: bool) -> Candidates:
    return Matcher([Area(part, allowed)], query, by_meaning).candidates(pool)


def rank(part: index.Part, query: words.Query, allowed: Where, pool: int, by_meaning: bool) -> list[Hit]:
    return _ranked(candidates(part, query, allowed, pool, by_meaning), query)


def newest(part: index.Part, allowed: Where, count: int) -> list[Hit]:
    return matching.newest([Area(part, allowed)], count)


def coverage(part: index.Part, query: words.Query, documents: list[int]) -> list[float]:
    [scores] = bm25.score([part], query.words)
    found = scores.of(documents)
    return [found[document][1] if document in found else 0 for document in documents]


def filled(part: index.Part, hits: list[Hit]) -> list[Hit]:
    anything = Area(part, Where("1", [], is_narrow=False))
    stored = {one.document: one for one in anything.hits([hit.document for hit in hits])}
    present = [hit for hit in hits if hit.document in stored]
    for hit in present:
        one = stored[hit.document]
        hit.kind, hit.ref, hit.session, hit.weight = one.kind, one.ref, one.session, one.weight
    return present


def with_text(part: index.Part, hits: list[Hit]) -> list[Hit]:
    matching.read_texts(hits)
    return hits
