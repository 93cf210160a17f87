"""Scoring the candidates, by words and by meaning."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from memories.index import analyzer
from memories.index.embedding import Vector
from memories.search.areas import Area, Hit, newest_hits
from memories.search.matching import Candidates, Matcher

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
