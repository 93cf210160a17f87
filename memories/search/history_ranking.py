"""Ranking the history. A passage is judged with its surroundings, since a reader gets those too."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from memories.models import Checkout
from memories.search import index, matching, ranking, reach, words
from memories.search.filters import Filters
from memories.search.matching import Area, Candidates, Hit, Matcher

POOLS = (100, 400, 1200)
MEANING_WEIGHT = 0.55
SESSION_ROWS = 2  # on the first page
LEADING_ROWS = 100  # the most that a first page can hold
SESSION_SUPPORT = 0.3  # of the mean of its session's best scores
SUPPORTING_ROWS = 3
NEIGHBOUR_SUPPORT = 0.15  # of its best neighbour's score
NEAR = 3  # ids apart
NEAR_FACTOR = 0.75  # for a row that a reader of its session's best row sees anyway
TASK_WORDS = 25  # a query with more describes a task, and asks which sessions had one like it
TASK_FACTOR = 0.6  # for the rows after a session's best, then
PHRASE_CHARS = range(15, 400)  # a query that may be an error or a command, pasted whole


class Ranked:
    """The best passage of each piece of evidence, in an order that does not depend on how much of it is read."""

    def __init__(self, areas: Sequence[Area], query: words.Query, by_meaning: bool = True) -> None:
        self.is_cut_short = False  # there were more matches than the deepest pool holds
        self._hits = self._in_order(areas, query, by_meaning)
        self._put_back: list[Hit] = []

    def leading(self) -> Iterator[Hit]:
        """Those that may be on a first page."""
        return islice(self._few_of_each_session(), LEADING_ROWS)

    def rest(self) -> Iterator[Hit]:
        """Those that have not been given out."""
        return chain(self._put_back, self._hits)

    def _few_of_each_session(self) -> Iterator[Hit]:
        taken = Counter[int]()
        for hit in self._hits:
            taken[hit.session] += 1
            if taken[hit.session] <= SESSION_ROWS:
                yield hit
            else:
                self._put_back.append(hit)

    def _in_order(self, areas: Sequence[Area], query: words.Query, by_meaning: bool) -> Iterator[Hit]:
        """Scores depend on the pool, so a deeper one only adds to the end."""
        if not areas:
            return
        matcher = Matcher(areas, _as_pasted(query, areas), by_meaning) if query.text.strip() else None
        seen: set[int] = set()
        for pool in POOLS:
            if matcher:
                found = matcher.candidates(pool)
                ranked, is_all = _rank(found, matcher.query), found.is_all
            else:
                ranked = matching.newest(areas, pool)
                is_all = len(ranked) < pool
            for hit in ranked:
                if hit.ref not in seen:
                    seen.add(hit.ref)
                    hit.score = 1 / len(seen)
                    yield hit
            if is_all:
                return
        self.is_cut_short = True


@index.recovering
def everything(checkout: Checkout, query: words.Query, count: int, filters: Filters, page: int) -> list[Hit]:
    """The best passage of each of at least `count` pieces of evidence, from enough sessions to fill a first page."""
    ranked = Ranked(reach.own(checkout).history(filters), query)
    found = [*islice(ranked.leading(), page), *islice(ranked.rest(), count)]
    return sorted(found, key=lambda hit: hit.score, reverse=True)


@index.recovering
def pending(checkout: Checkout, query: words.Query, count: int, filters: Filters) -> list[Hit]:
    """Of the evidence that waits for a provider, by words alone."""
    return list(islice(Ranked(reach.own(checkout).pending(filters), query, by_meaning=False).rest(), count))


@index.recovering
def with_text(checkout: Checkout, hits: list[Hit]) -> list[Hit]:
    matching.read_texts(hits)
    return hits


def spread(found: list[Hit]) -> tuple[list[Hit], list[Hit]]:
    """Those that may be on the first page, and those whose session has had its rows there."""
    first: list[Hit] = []
    later: list[Hit] = []
    taken = Counter[int]()
    for hit in found:
        taken[hit.session] += 1
        (first if taken[hit.session] <= SESSION_ROWS else later).append(hit)
    return first, later


def _as_pasted(query: words.Query, areas: Sequence[Area]) -> words.Query:
    """An error or a command that the history has word for word is one literal."""
    phrase = words.flatten(query.text)
    may_be_pasted = not query.is_exact and len(phrase) in PHRASE_CHARS and len(phrase.split()) > 2
    if may_be_pasted and any(matching.holding(area.part, phrase, area.allowed, POOLS[0]) for area in areas):
        return replace(query, literals=(phrase,), is_exact=True)
    return query


def _rank(found: Candidates, query: words.Query) -> list[Hit]:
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
    return sorted(found.hits, key=lambda hit: (hit.score, hit.document), reverse=True)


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
