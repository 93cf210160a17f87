"""Ranks the history. A passage is judged together with its session, since a reader gets its neighbours too.

The pool is the best 100 by words and the best 100 by meaning, scored at 0.55 for meaning. Each score is multiplied by
the passage's weight, which `capture` sets: from 1.1 for a prompt to 0.4 for a read, and less if it is short, a
subagent's or taken back. Other matches in its session and beside it then add to it, and a reversal goes above what
it reversed.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from operator import attrgetter

from memories.index import analyzer
from memories.search import ranking, reversals
from memories.search.ranking import Candidates
from memories.search.scopes import Area, Hit
from memories.text import letters

POOLS = (100, 400, 1200)
MEANING_WEIGHT = 0.55
ROWS_PER_SESSION = 2  # the most that one session has on the first page
FIRST_PAGE_ROWS = 100  # the most that a first page can hold
SESSION_SUPPORT = 0.3  # a hit gains this share of the mean of its session's best scores
SUPPORTING_ROWS = 3  # how many of those count
NEIGHBOUR_SUPPORT = 0.15  # a hit also gains this share of its best neighbour's score
NEAR = 3  # neighbours are at most this many ids apart
NEIGHBOUR_OFFSETS = (*range(-NEAR, 0), *range(1, NEAR + 1))
NEAR_FACTOR = 0.75  # for a row that a reader of its session's best row sees anyway
TASK_WORDS = 25  # a query with more is taken to describe a task, and to ask which sessions had one like it
TASK_FACTOR = 0.6  # for such a query, on every row but its session's best
# A query of this size may be an error or a command, pasted whole.
PHRASE_CHARS = range(15, 400)
MIN_PHRASE_WORDS = 3


@dataclass
class _OrderedHits:
    """Apart from `RankedHistory`, which would otherwise be in a cycle with its generator, and keep its vectors."""

    areas: Sequence[Area]
    query: analyzer.Query
    by_meaning: bool
    is_cut_short: bool = False

    def __iter__(self) -> Iterator[Hit]:
        if not self.areas:
            return
        query = _as_literal_if_pasted(self.query, self.areas)
        seen_refs: set[int] = set()
        for tier in ranking.ranked_pools(self.areas, query, POOLS, _rank, self.by_meaning):
            for hit in tier.hits:
                if hit.ref not in seen_refs:  # scores depend on the pool, so a deeper one only adds to the end
                    seen_refs.add(hit.ref)
                    yield hit
            if tier.is_last:
                return
        self.is_cut_short = True


class RankedHistory:
    """The best passage of each piece of evidence, in an order that does not depend on how much of it is read."""

    def __init__(self, areas: Sequence[Area], query: analyzer.Query, by_meaning: bool = True) -> None:
        self._ordered = _OrderedHits(areas, query, by_meaning)
        self._hits = iter(self._ordered)
        self._set_aside: list[Hit] = []
        self.best_hits: list[Hit] = []  # as far as `first_page_hits` has read, with those that it set aside

    @property
    def is_cut_short(self) -> bool:
        """Whether there were more matches than the deepest pool holds."""
        return self._ordered.is_cut_short

    def first_page_hits(self) -> Iterator[Hit]:
        """Return the hits that may be on a first page: the best few of each session. The others are set aside."""
        return islice(self._few_of_each_session(), FIRST_PAGE_ROWS)

    def remaining_hits(self) -> Iterator[Hit]:
        """Return the hits that `first_page_hits` has set aside or not reached. If it was not called, that is all."""
        return chain(self._set_aside, self._hits)

    def _few_of_each_session(self) -> Iterator[Hit]:
        counts = Counter[int]()
        for hit in self._hits:
            self.best_hits.append(hit)
            counts[hit.session] += 1
            if counts[hit.session] <= ROWS_PER_SESSION:
                yield hit
            else:
                self._set_aside.append(hit)


def _as_literal_if_pasted(query: analyzer.Query, areas: Sequence[Area]) -> analyzer.Query:
    """Make the query one literal if the history has it word for word, as it may have an error or a command."""
    if query.is_exact:
        return query
    phrase = letters.normalize_text(query.text)
    may_be_pasted = len(phrase) in PHRASE_CHARS and len(phrase.split()) >= MIN_PHRASE_WORDS
    if may_be_pasted and any(area.documents_with_literal(phrase, POOLS[0]) for area in areas):
        return replace(query, literals=(phrase,), is_exact=True)
    return query


def _rank(candidates: Candidates, query: analyzer.Query) -> list[Hit]:
    ranking.fuse_scores(candidates, MEANING_WEIGHT, centring=0)
    candidates.hits = candidates.matches()
    by_session: dict[int, list[Hit]] = defaultdict(list)
    for hit in candidates.hits:
        hit.score *= hit.weight
        by_session[hit.session].append(hit)
    is_task = len(query.words) > TASK_WORDS
    for session_hits in by_session.values():
        _add_support(session_hits)
        _favour_best_row(session_hits, is_task)
    if not is_task:
        reversals.raise_reversals(ranking.best_first(candidates.hits), query)
    ranking.add_literal_bonuses(candidates, query)
    return ranking.best_first(candidates.hits)


def _add_support(session_hits: list[Hit]) -> None:
    """Raise each score as far as the rest of the session, and the evidence beside the hit, match the query too."""
    scores: dict[int, float] = defaultdict(float)
    for hit in session_hits:
        scores[hit.ref] = max(scores[hit.ref], hit.score)
    best_scores = sorted(scores.values())[-SUPPORTING_ROWS:]
    session_score = sum(best_scores) / SUPPORTING_ROWS
    for hit in session_hits:
        neighbour_scores = [scores.get(hit.ref + offset, 0) for offset in NEIGHBOUR_OFFSETS]
        hit.score += SESSION_SUPPORT * session_score + NEIGHBOUR_SUPPORT * max(neighbour_scores)


def _favour_best_row(session_hits: list[Hit], is_task: bool) -> None:
    """Lower the rows beside the session's best one and, for a query that describes a task, all its other rows."""
    best = max(session_hits, key=attrgetter("score"))
    for hit in session_hits:
        if hit.ref == best.ref:
            continue
        if is_task:
            hit.score *= TASK_FACTOR
        if abs(hit.ref - best.ref) <= NEAR:
            hit.score *= NEAR_FACTOR
