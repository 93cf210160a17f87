"""Ranking the history. A passage is judged with its surroundings, since a reader gets those too."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from operator import attrgetter

from memories.index import analyzer, index_file
from memories.models import Checkout
from memories.search import ranking, scopes
from memories.search.parameters import Filters
from memories.search.ranking import Candidates
from memories.search.scopes import Area, Hit
from memories.text import letters

POOLS = (100, 400, 1200)
MEANING_WEIGHT = 0.55
SESSION_ROWS = 2  # the most that one session has on the first page
LEADING_ROWS = 100  # the most that a first page can hold
SESSION_SUPPORT = 0.3  # a hit gains this share of the mean of its session's best scores
SUPPORTING_ROWS = 3  # how many of those count
NEIGHBOUR_SUPPORT = 0.15  # and this share of its best neighbour's score
NEAR = 3  # neighbours are at most this many ids apart
NEIGHBOUR_OFFSETS = (*range(-NEAR, 0), *range(1, NEAR + 1))
NEAR_FACTOR = 0.75  # for a row that a reader of its session's best row sees anyway
TASK_WORDS = 25  # a query with more is taken to describe a task, and to ask which sessions had one like it
TASK_FACTOR = 0.6  # for such a query, on every row but its session's best
# A query of this size may be an error or a command, pasted whole.
PHRASE_CHARS = range(15, 400)
MIN_PHRASE_WORDS = 3


class RankedHistory:
    """The best passage of each piece of evidence, in an order that does not depend on how much of it is read."""

    def __init__(self, areas: Sequence[Area], query: analyzer.Query, by_meaning: bool = True) -> None:
        self.is_cut_short = False  # there were more matches than the deepest pool holds
        self._hits = self._in_order(areas, query, by_meaning)
        self._passed_over: list[Hit] = []

    def leading(self) -> Iterator[Hit]:
        """Those that may be on a first page."""
        return islice(self._few_of_each_session(), LEADING_ROWS)

    def rest(self) -> Iterator[Hit]:
        """Those that have not been given out."""
        return chain(self._passed_over, self._hits)

    def _few_of_each_session(self) -> Iterator[Hit]:
        taken = Counter[int]()
        for hit in self._hits:
            taken[hit.session] += 1
            if taken[hit.session] <= SESSION_ROWS:
                yield hit
            else:
                self._passed_over.append(hit)

    def _in_order(self, areas: Sequence[Area], query: analyzer.Query, by_meaning: bool) -> Iterator[Hit]:
        """Scores depend on the pool, so a deeper one only adds to the end."""
        if not areas:
            return
        query = _as_pasted(query, areas)
        seen: set[int] = set()
        for tier in ranking.ranked_pools(areas, query, POOLS, _rank, by_meaning):
            for hit in tier.hits:
                if hit.ref not in seen:
                    seen.add(hit.ref)
                    hit.score = 1 / len(seen)  # by its place, which compares across pools
                    yield hit
            if tier.is_last:
                return
        self.is_cut_short = True


@index_file.retry_if_damaged
def best_pending_evidence(checkout: Checkout, query: analyzer.Query, count: int, filters: Filters) -> list[Hit]:
    """The best of the evidence that waits for a provider, by words alone."""
    areas = scopes.project_scope(checkout).pending(filters)
    ranked = RankedHistory(areas, query, by_meaning=False)
    return list(islice(ranked.rest(), count))


def _as_pasted(query: analyzer.Query, areas: Sequence[Area]) -> analyzer.Query:
    """If the history has the whole query word for word, as it may an error or a command, it is one literal."""
    if query.is_exact:
        return query
    phrase = letters.normalize_text(query.text)
    if len(phrase) not in PHRASE_CHARS or len(phrase.split()) < MIN_PHRASE_WORDS:
        return query
    for area in areas:
        if area.holding(phrase, POOLS[0]):
            return replace(query, literals=(phrase,), is_exact=True)
    return query


def _rank(found: Candidates, query: analyzer.Query) -> list[Hit]:
    ranking.fuse_scores(found, MEANING_WEIGHT, centring=0)
    found.hits = found.matches()
    by_session: dict[int, list[Hit]] = defaultdict(list)
    for hit in found.hits:
        hit.score *= hit.weight
        by_session[hit.session].append(hit)
    is_task = len(query.words) > TASK_WORDS
    for hits in by_session.values():
        _add_support(hits)
        _favour_the_best(hits, is_task)
    ranking.add_literal_bonuses(found, query)
    return ranking.best_first(found.hits)


def _add_support(hits: list[Hit]) -> None:
    """A match counts for more where its session, and the evidence beside it, are about the same thing."""
    scores: dict[int, float] = defaultdict(float)
    for hit in hits:
        scores[hit.ref] = max(scores[hit.ref], hit.score)
    best_scores = sorted(scores.values())[-SUPPORTING_ROWS:]
    session_score = sum(best_scores) / SUPPORTING_ROWS
    from_session = SESSION_SUPPORT * session_score
    for hit in hits:
        neighbour_scores = [scores.get(hit.ref + offset, 0) for offset in NEIGHBOUR_OFFSETS]
        hit.score += from_session + NEIGHBOUR_SUPPORT * max(neighbour_scores)


def _favour_the_best(hits: list[Hit], is_task: bool) -> None:
    best = max(hits, key=attrgetter("score"))
    for hit in hits:
        if hit.ref == best.ref:
            continue
        if is_task:
            hit.score *= TASK_FACTOR
        if abs(hit.ref - best.ref) <= NEAR:
            hit.score *= NEAR_FACTOR
