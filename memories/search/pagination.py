"""From hits to rows, in one order however many are asked for. A row can rank lower once it has been loaded."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from typing import Generic, TypeVar

from memories.index import analyzer, bm25
from memories.kinds import KINDS
from memories.models import Memory
from memories.projects import freshness
from memories.results import memory_rows
from memories.schemas import AnyRow
from memories.search import ranking
from memories.search.scopes import Area, Hit, Viewpoint, read_texts

GONE_FACTOR = 0.6
RETIRED_FACTOR = 0.8  # for what is superseded, retracted, deprecated or stale
UNMERGED_FACTOR = 0.8
RETIRED_MEMORIES = (Memory.Status.SUPERSEDED, Memory.Status.RETRACTED)
RETIRED = (*RETIRED_MEMORIES, "deprecated")
MIN_LOAD = 3  # rows
MAX_LOAD = 200
LOAD_GROWTH = 0.25  # beyond what was expected, each load is this share of the rows loaded so far


@dataclass(frozen=True)
class Match:
    """A hit with its row, whose snippet is not cut yet."""

    hit: Hit
    row: AnyRow


@dataclass
class OrderedMatches:
    """A query's memories and concepts, with one row for each lesson. They are loaded as far as they are read."""

    areas: Sequence[Area]
    query: analyzer.Query
    include_inactive: bool = False
    expected: int = 10  # about how many will be read
    is_cut_short: bool = False  # there were more matches than the deepest pool holds

    def __iter__(self) -> Iterator[Match]:
        if not self.areas:
            return
        lessons = memory_rows.DuplicateGrouper()
        is_all = False
        for tier in ranking.ranked_tiers(self.areas, self.query):
            loader = _TierLoader(tier.hits, self.query, self.expected)
            for match in loader.in_order():
                if self._is_wanted(match.row) and lessons.is_new(match.row):
                    yield match
            is_all = tier.is_last
        self.is_cut_short = not is_all

    def _is_wanted(self, row: AnyRow) -> bool:
        """A checkout can retire a memory that the index still has as active."""
        return self.include_inactive or row["status"] not in RETIRED_MEMORIES


class _TierLoader:
    """Loads a tier's rows a few at a time, and lowers the scores of those that are gone, retired or unmerged."""

    def __init__(self, hits: list[Hit], query: analyzer.Query, expected: int) -> None:
        self.hits = hits
        self.query = query
        self.expected = expected
        self.rows: list[AnyRow | None] = []  # of the first hits; None for one that has just been deleted

    def in_order(self) -> Iterator[Match]:
        """Loading only lowers a score, so a row can be given out once it scores as much as the next unloaded hit."""
        waiting: list[tuple[float, int, Match]] = []  # a heap, with scores negated so that the best is first
        for place, hit in enumerate(self.hits):
            yield from _pop_down_to(waiting, hit.score)
            row = self._row(place)
            if row:
                score = self._score(place, row)
                heapq.heappush(waiting, (-score, place, Match(hit, row)))
        for _, _, match in sorted(waiting):
            yield match

    def _row(self, place: int) -> AnyRow | None:
        while place >= len(self.rows):
            self._load_more()
        return self.rows[place]

    def _load_more(self) -> None:
        start = len(self.rows)
        still_expected = self.expected - start
        count = max(still_expected, int(start * LOAD_GROWTH), MIN_LOAD)
        end = start + min(count, MAX_LOAD)
        self.rows += load_rows(self.hits[start:end])

    def _score(self, place: int, row: AnyRow) -> float:
        """A decision from work that this checkout lacks comes just after the ones that it would replace."""
        score = self._own_score(place, row)
        if row["kind"] == "memory" and row["unmerged"] and row["disagrees_with"]:
            for rival_score in self._scores_of(row["disagrees_with"]):
                score = min(score, rival_score - ranking.NUDGE)
        return score

    def _scores_of(self, memory_ids: list[int]) -> Iterator[float]:
        for place, hit in enumerate(self.hits):
            if hit.score and hit.kind == "memory" and hit.ref in memory_ids:
                row = self._row(place)
                if row:
                    yield self._own_score(place, row)

    def _own_score(self, place: int, row: AnyRow) -> float:
        score = self.hits[place].score
        if score and row["freshness"] == freshness.GONE:
            score = max(score * GONE_FACTOR, self._best_looser_match(place, row))
        if row["status"] in RETIRED or row.get("stale"):
            score *= RETIRED_FACTOR
        if row.get("unmerged"):
            score *= UNMERGED_FACTOR
        return score

    def _best_looser_match(self, place: int, row: AnyRow) -> float:
        """The score of the next hit with fewer of the query's words in its title, or 0.

        A gone memory whose title has most of those words is what was asked for, so it stays above that hit.
        """
        own_count = self._words_in_title(row)
        if own_count <= len(self._query_stems) / 2:
            return 0
        lowest = self.hits[place].score * GONE_FACTOR
        for later in range(place + 1, len(self.hits)):
            score = self.hits[later].score
            if score < lowest:
                break
            other = self._row(later)
            if other and self._words_in_title(other) < own_count:
                return score
        return 0

    def _words_in_title(self, row: AnyRow) -> int:
        title_words = analyzer.significant_words(row["title"])
        shared = self._query_stems.intersection(bm25.stem_words(title_words))
        return len(shared)

    @cached_property
    def _query_stems(self) -> set[str]:
        return set(bm25.stem_words(self.query.words))


def _pop_down_to(waiting: list[tuple[float, int, Match]], lowest: float) -> Iterator[Match]:
    while waiting:
        negated_score, _, match = waiting[0]
        if -negated_score < lowest:
            return
        heapq.heappop(waiting)
        yield match


def load_rows(hits: Sequence[Hit]) -> list[AnyRow | None]:
    """The row of each hit, as its checkout sees it."""
    groups: dict[tuple[str, Viewpoint], list[int]] = defaultdict(list)
    for hit in hits:
        groups[hit.kind, hit.viewpoint].append(hit.ref)
    rows: dict[tuple[str, int], AnyRow] = {}
    for (kind, viewpoint), refs in groups.items():
        _, root = viewpoint
        loaded = KINDS[kind].rows(refs, root)
        for ref, row in loaded.items():
            rows[kind, ref] = row
    return [rows.get((hit.kind, hit.ref)) for hit in hits]


def finish_rows(matches: Sequence[Match], query: analyzer.Query) -> list[AnyRow]:
    """The rows of a page, with their snippets cut and their other authors named."""
    _name_other_authors(matches)
    without_text = [match.hit for match in matches if not match.row["snippet"]]
    read_texts(without_text)
    rows = []
    for match in matches:
        row = match.row
        _, _, passage = match.hit.raw.partition("\n")  # the first line is its title
        row["snippet"] = analyzer.query_snippet(row["snippet"] or passage, query)
        rows.append(row)
    return rows


def _name_other_authors(matches: Sequence[Match]) -> None:
    groups: dict[Viewpoint, list[AnyRow]] = defaultdict(list)
    for match in matches:
        groups[match.hit.viewpoint].append(match.row)
    for (project_id, root), rows in groups.items():
        memory_rows.add_other_authors(rows, project_id, root)


def load_matches(hits: list[Hit]) -> list[Match]:
    """Without those whose rows have just been deleted."""
    matches = []
    for hit, row in zip(hits, load_rows(hits), strict=True):
        if row:
            matches.append(Match(hit, row))
    return matches


# JOINED: Pages of results. Each is a stretch of one fixed order, so that together they hold every match once.

T = TypeVar("T")

PENDING_SHARE = 4  # a full page gives about one row in this many to the history
FIRST_HISTORY_PLACE = 1  # the second row, so that even a page of two has room


@dataclass(frozen=True)
class PageSlice(Generic[T]):
    items: list[T]
    has_more: bool


def is_for_history(place: int) -> bool:
    if place <= FIRST_HISTORY_PLACE:
        return place == FIRST_HISTORY_PLACE
    return place % PENDING_SHARE == 0


def is_for_pending(place: int) -> bool:
    return (place + 1) % PENDING_SHARE == 0


def interleave(main: Iterator[T], other: Iterator[T], is_for_other: Callable[[int], bool]) -> Iterator[T]:
    """Some places are kept for `other`, since search by meaning finds memories for almost any query.

    When either runs out, the other fills its places.
    """
    for place in count():
        if is_for_other(place):
            item = _next_of(other, fallback=main)
        else:
            item = _next_of(main, fallback=other)
        if item is None:
            return
        yield item


def _next_of(preferred: Iterator[T], fallback: Iterator[T]) -> T | None:
    item = next(preferred, None)
    if item is None:
        return next(fallback, None)
    return item


def slice_page(leading: Iterator[T], rest: Callable[[], Iterator[T]], limit: int, offset: int) -> PageSlice[T]:
    """A first page takes only from `leading`, so it can be short and still have more after it.

    The next one is then asked for with an offset of either `limit` or the number of rows so far. Both work.
    """
    end = offset + limit
    items = list(islice(leading, end + 1))
    if offset % limit == 0:  # the caller counts whole pages, and so counts rows that a short first page lacked
        shortfall = max(limit - len(items), 0)
        offset = max(offset - shortfall, 0)
        end -= shortfall
    missing = end + 1 - len(items)  # one beyond the page shows whether there are more
    if missing > 0:
        items += islice(rest(), missing)
    return PageSlice(items[offset:end], has_more=len(items) > end)
