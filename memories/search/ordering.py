"""From hits to rows, in one order however many are asked for. A row can rank lower once it has been looked at."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from memories import folding, freshness
from memories.kinds import KINDS
from memories.models import Memory
from memories.rows import AnyRow
from memories.search import bm25, matching, ranking, words
from memories.search.matching import Area, Hit

GONE_FACTOR = 0.6
RETIRED_FACTOR = 0.8  # for what is superseded, retracted, deprecated or stale
UNMERGED_FACTOR = 0.8
RETIRED_MEMORIES = (Memory.Status.SUPERSEDED, Memory.Status.RETRACTED)
MIN_LOAD = 3  # rows; each further load adds a quarter to those before it
MAX_LOAD = 200


@dataclass(frozen=True)
class Match:
    """Its row's snippet is not cut yet."""

    hit: Hit
    row: AnyRow


@dataclass
class Ordered:
    """A query's memories and concepts, with one row for each lesson. They are loaded as far as they are read."""

    areas: Sequence[Area]
    query: words.Query
    include_inactive: bool = False
    expected: int = 10  # about how many will be read
    is_cut_short: bool = False  # there were more matches than the deepest pool holds

    def __iter__(self) -> Iterator[Match]:
        if not self.areas:
            return
        lessons = folding.Lessons()
        is_all = False
        for tier in ranking.tiers(self.areas, self.query):
            for match in _Tier(tier.hits, self.query, self.expected).in_order():
                is_retired = match.row["status"] in RETIRED_MEMORIES  # a checkout can retire more than the index knows
                if (self.include_inactive or not is_retired) and lessons.is_new(match.row):
                    yield match
            is_all = tier.is_last
        self.is_cut_short = not is_all


class _Tier:
    def __init__(self, hits: list[Hit], query: words.Query, expected: int) -> None:
        self.hits = hits
        self.expected = expected
        self.query = query
        self.rows: list[AnyRow | None] = []  # of the first hits; None for one that has just been deleted

    def in_order(self) -> Iterator[Match]:
        """A look can only lower a score, so a row is due once no later hit begins with more than it has left."""
        waiting: list[tuple[float, int, Match]] = []
        for place, hit in enumerate(self.hits):
            while waiting and -waiting[0][0] >= hit.score:
                yield heapq.heappop(waiting)[-1]
            if row := self._row(place):
                heapq.heappush(waiting, (-self._score(place, row), place, Match(hit, row)))
        while waiting:
            yield heapq.heappop(waiting)[-1]

    def _row(self, place: int) -> AnyRow | None:
        while place >= len(self.rows):
            start = len(self.rows)
            count = min(max(self.expected - start, start // 4, MIN_LOAD), MAX_LOAD)
            self.rows += load(self.hits[start : start + count])
        return self.rows[place]

    def _score(self, place: int, row: AnyRow) -> float:
        score = self._own_score(place, row)
        if row["kind"] == "memory" and row["unmerged"] and row["disagrees_with"]:
            return min([score, *self._just_below(row["disagrees_with"])])
        return score

    def _own_score(self, place: int, row: AnyRow) -> float:
        score = self.hits[place].score
        if score and row["freshness"] == freshness.GONE:
            score = max(score * GONE_FACTOR, self._best_looser_match(place, row))
        if row["status"] in (*RETIRED_MEMORIES, "deprecated") or row.get("stale"):
            score *= RETIRED_FACTOR
        if row.get("unmerged"):
            score *= UNMERGED_FACTOR
        return score

    def _best_looser_match(self, place: int, row: AnyRow) -> float:
        """A title that has most of the query's words is what was asked for, and stays above those with fewer."""
        own = _in_title(self._asked, row)
        if own * 2 <= len(self._asked):
            return 0
        lowest = self.hits[place].score * GONE_FACTOR
        for later in range(place + 1, len(self.hits)):
            if self.hits[later].score < lowest:
                break
            other = self._row(later)
            if other and _in_title(self._asked, other) < own:
                return self.hits[later].score
        return 0

    @cached_property
    def _asked(self) -> set[str]:
        return set(bm25.stems(self.query.words))

    def _just_below(self, rivals: list[int]) -> Iterator[float]:
        """A decision from work that this checkout lacks comes after the one that it would replace."""
        for place, hit in enumerate(self.hits):
            if hit.score and hit.kind == "memory" and hit.ref in rivals and (row := self._row(place)):
                yield self._own_score(place, row) - ranking.NUDGE


def _in_title(stems: set[str], row: AnyRow) -> int:
    return len(stems.intersection(bm25.stems(words.telling_words(row["title"]))))


def load(hits: Sequence[Hit]) -> list[AnyRow | None]:
    """The row of each hit, as its checkout sees it."""
    groups: dict[tuple[str, int, Path | None], list[int]] = defaultdict(list)
    for hit in hits:
        groups[hit.kind, project_of(hit), root_of(hit)].append(hit.ref)
    rows: dict[tuple[str, int], AnyRow] = {}
    for (kind, _, root), refs in groups.items():
        for ref, row in KINDS[kind].rows(refs, root).items():
            rows[kind, ref] = row
    return [rows.get((hit.kind, hit.ref)) for hit in hits]


def project_of(hit: Hit) -> int:
    return hit.checkout.project_id if hit.checkout else 0


def root_of(hit: Hit) -> Path | None:
    return hit.checkout.root if hit.checkout and hit.checkout.pk else None


def finished(matches: Sequence[Match], query: words.Query) -> list[AnyRow]:
    """The rows of a page, with what is only worth working out for those."""
    by_place: dict[tuple[int, Path | None], list[AnyRow]] = defaultdict(list)
    for match in matches:
        by_place[project_of(match.hit), root_of(match.hit)].append(match.row)
    for (project_id, root), rows in by_place.items():
        folding.name_others(rows, project_id, root)
    matching.read_texts([match.hit for match in matches if not match.row["snippet"]])
    for match in matches:
        passage = match.hit.raw.partition("\n")[2]
        match.row["snippet"] = words.snippet(match.row["snippet"] or passage, query)
    return [match.row for match in matches]
