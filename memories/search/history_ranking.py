"""Ranking the history. A passage is judged with its surroundings, since a reader gets those too."""

from collections import Counter, defaultdict
from dataclasses import replace

from memories import tasks, work
from memories.models import Checkout
from memories.search import index, kinds, ranking, words
from memories.search.ranking import Filters, Hit, Where

POOLS = (100, 400, 1200)
MEANING_WEIGHT = 0.55
SESSION_ROWS = 2  # on the first page
SESSION_SUPPORT = 0.3  # of the mean of its session's best scores
SUPPORTING_ROWS = 3
NEIGHBOUR_SUPPORT = 0.15  # of its best neighbour's score
NEAR = 3  # ids apart
NEAR_FACTOR = 0.75  # for a row that a reader of its session's best row sees anyway
TASK_WORDS = 25  # a query with more describes a task, and asks which sessions had one like it
TASK_FACTOR = 0.6  # for the rows after a session's best, then
PHRASE_CHARS = range(15, 400)  # a query that may be an error or a command, pasted whole


@index.recovering
def everything(checkout: Checkout, query: words.Query, count: int, filters: Filters, page: int) -> list[Hit]:
    """The best passage of each of at least `count` pieces of evidence, from enough sessions to fill a first page."""
    if not checkout.project.pk:
        return []
    part = index.caught_up(checkout.project, history=True)
    if not part.model:  # a new index
        work.soon(tasks.update_index)
    allowed = ranking.where(kinds.names(secondary=True), 0, replace(filters, include_inactive=True))
    return _best(part, query, allowed, count, page, by_meaning=words.is_english_enough(query.text))


@index.recovering
def pending(checkout: Checkout, query: words.Query, count: int, filters: Filters) -> list[Hit]:
    """Of the evidence that waits for a provider, by words alone."""
    if not checkout.project.pk:
        return []
    part = index.caught_up(checkout.project, history=True)
    if (first := part.first_active()) is None:
        return []
    allowed = ranking.where(kinds.names(secondary=True), 0, replace(filters, include_inactive=False))
    return _best(part, query, replace(allowed, lowest=first), count, page=0, by_meaning=False)[:count]


@index.recovering
def with_text(checkout: Checkout, hits: list[Hit]) -> list[Hit]:
    return ranking.with_text(index.part(checkout.project, history=True), hits) if hits else []


def spread(found: list[Hit]) -> tuple[list[Hit], list[Hit]]:
    """Those that may be on the first page, and those whose session has had its rows there."""
    first: list[Hit] = []
    later: list[Hit] = []
    taken = Counter[int]()
    for hit in found:
        taken[hit.session] += 1
        (first if taken[hit.session] <= SESSION_ROWS else later).append(hit)
    return first, later


def _best(part: index.Part, query: words.Query, allowed: Where, count: int, page: int, by_meaning: bool) -> list[Hit]:
    if not part.size:
        return []
    best: dict[int, Hit] = {}
    # Scores depend on the pool, so a deeper one only adds to the end. That keeps pages from overlapping.
    for pool in POOLS:
        if query.text.strip():
            ranked, is_all = _rank(part, query, allowed, pool, by_meaning)
        else:
            ranked = ranking.newest(part, allowed, pool)
            is_all = len(ranked) < pool
        for hit in ranked:
            best.setdefault(hit.ref, hit)
        first, _ = spread(list(best.values()))
        if is_all or (len(best) >= count and len(first) >= page):
            break
    for place, hit in enumerate(best.values()):
        hit.score = 1 / (place + 1)
    return list(best.values())


def _rank(part: index.Part, query: words.Query, allowed: Where, pool: int, by_meaning: bool) -> tuple[list[Hit], bool]:
    """The best passage of each piece of evidence, best first, and whether a deeper pool would have no more."""
    phrase = words.flatten(query.text)
    is_pasted = not query.is_exact and len(phrase) in PHRASE_CHARS and len(phrase.split()) > 2
    if is_pasted and ranking.holding(part, phrase, allowed, pool):
        query = replace(query, literals=(phrase,), is_exact=True)
    found = ranking.candidates(part, query, allowed, pool, by_meaning)
    ranking.fuse(found, MEANING_WEIGHT, centring=0)
    found.hits = found.matches()

    by_session: dict[int, list[Hit]] = defaultdict(list)
    for hit in found.hits:
        hit.score *= hit.weight
        by_session[hit.session].append(hit)
    for hits in by_session.values():
        _add_support(hits)
        _favour_the_best(hits, is_task=len(query.words) > TASK_WORDS)
    ranking.add_literals(found, query)
    return sorted(found.hits, key=lambda hit: (hit.score, hit.document), reverse=True), len(found.hits) < pool


def _add_support(hits: list[Hit]) -> None:
    """A match counts for more where its session, and the evidence beside it, are about the same thing."""
    scores: dict[int, float] = defaultdict(float)
    for hit in hits:
        scores[hit.ref] = max(scores[hit.ref], hit.score)
    of_session = sum(sorted(scores.values())[-SUPPORTING_ROWS:]) / SUPPORTING_ROWS
    for hit in hits:
        beside = [scores.get(ref, 0) for ref in range(hit.ref - NEAR, hit.ref + NEAR + 1) if ref != hit.ref]
        hit.score += SESSION_SUPPORT * of_session + NEIGHBOUR_SUPPORT * max(beside)


def _favour_the_best(hits: list[Hit], is_task: bool) -> None:
    best = max(hits, key=lambda hit: hit.score)
    for hit in hits:
        if hit.ref != best.ref:
            if is_task:
                hit.score *= TASK_FACTOR
            if abs(hit.ref - best.ref) <= NEAR:
                hit.score *= NEAR_FACTOR
