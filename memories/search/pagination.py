"""Turns ranked hits into a page of rows.

Every page is a slice of one fixed order, so that the pages together hold each match once. Rows are loaded only as far
as a page needs them, and a row can rank lower once it is loaded: if its code is gone, or it is retired or unmerged.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice

from memories.index import analyzer, bm25, index_file
from memories.kinds import KINDS
from memories.models import Checkout, Memory
from memories.projects import freshness
from memories.results import memory_rows
from memories.schemas import AnyRow
from memories.search import ranking
from memories.search.history_ranking import RankedHistory
from memories.search.parameters import SearchRequest
from memories.search.scopes import Area, Hit, Viewpoint

GONE_FACTOR = 0.6
RETIRED_FACTOR = 0.8  # for what is superseded, retracted, deprecated or stale
UNMERGED_FACTOR = 0.8
RETIRED_MEMORY_STATUSES = (Memory.Status.SUPERSEDED, Memory.Status.RETRACTED)
RETIRED_STATUSES = (*RETIRED_MEMORY_STATUSES, "deprecated")
MIN_ROWS_PER_LOAD = 3
MAX_ROWS_PER_LOAD = 200
LOAD_GROWTH = 0.25  # beyond the rows that were expected, each load is this share of the rows loaded so far
HISTORY_SPACING = 4  # a full page gives about one row in this many to the history
FIRST_HISTORY_PLACE = 1  # the second row, so that even a page of two has room


@dataclass(frozen=True)
class Match:
    """A hit with its row, whose snippet is not cut yet."""

    hit: Hit
    row: AnyRow


Item = Match | Hit  # the history stays as hits, and only those on the page are loaded


@dataclass
class OrderedMatches:
    """A query's memories and concepts, best first, with one row for each group of duplicates."""

    areas: Sequence[Area]
    request: SearchRequest
    is_cut_short: bool = False  # there were more matches than the deepest pool holds

    def __iter__(self) -> Iterator[Match]:
        if not self.areas:
            return
        request = self.request
        grouper = memory_rows.DuplicateGrouper()
        for tier in ranking.ranked_tiers(self.areas, request.query):
            for match in _TierLoader(tier.hits, request.query, expected_rows=request.end + 1).in_order():
                # A checkout can retire a memory that the index still has as active.
                is_wanted = request.filters.include_inactive or match.row["status"] not in RETIRED_MEMORY_STATUSES
                if is_wanted and grouper.is_first(match.row):
                    yield match
            if tier.is_last:
                return
        self.is_cut_short = True


class _TierLoader:
    """Loads a tier's rows a few at a time, and lowers the scores of those that are gone, retired or unmerged."""

    def __init__(self, hits: list[Hit], query: analyzer.Query, expected_rows: int) -> None:
        self.hits = hits
        self.query = query
        self.expected_rows = expected_rows
        self.rows: list[AnyRow | None] = []  # of the first hits; None for one that has just been deleted

    def in_order(self) -> Iterator[Match]:
        """Yield the matches by their final scores.

        Loading only lowers a score, so a row can be given out once it scores as much as the next unloaded hit.
        """
        waiting: list[tuple[float, int, Match]] = []  # a heap, with scores negated so that the best is first
        for place, hit in enumerate(self.hits):
            while waiting and -waiting[0][0] >= hit.score:
                _, _, match = heapq.heappop(waiting)
                yield match
            if row := self._row_at(place):
                heapq.heappush(waiting, (-self._final_score(place, row), place, Match(hit, row)))
        for _, _, match in sorted(waiting):
            yield match

    def _row_at(self, place: int) -> AnyRow | None:
        while place >= len(self.rows):
            start = len(self.rows)
            size = max(self.expected_rows - start, int(start * LOAD_GROWTH), MIN_ROWS_PER_LOAD)
            end = start + min(size, MAX_ROWS_PER_LOAD)
            self.rows += _load_rows(self.hits[start:end])
        return self.rows[place]

    def _final_score(self, place: int, row: AnyRow) -> float:
        """Return a row's score. An unmerged memory comes just after the memories that it would replace."""
        score = self._lowered_score(place, row)
        if row["kind"] == "memory" and row["unmerged"] and row["disagrees_with"]:
            for other_place, other in enumerate(self.hits):
                is_rival = other.score and other.kind == "memory" and other.ref in row["disagrees_with"]
                if is_rival and (other_row := self._row_at(other_place)):
                    score = min(score, self._lowered_score(other_place, other_row) - ranking.NUDGE)
        return score

    def _lowered_score(self, place: int, row: AnyRow) -> float:
        score = self.hits[place].score
        if score and row["freshness"] == freshness.GONE:
            score = max(score * GONE_FACTOR, self._score_of_looser_match(place, row))
        if row["status"] in RETIRED_STATUSES or row.get("stale"):
            score *= RETIRED_FACTOR
        if row.get("unmerged"):
            score *= UNMERGED_FACTOR
        return score

    def _score_of_looser_match(self, place: int, row: AnyRow) -> float:
        """Return the score of the next hit with fewer of the query's words in its title, or 0.

        A gone memory whose title has most of those words is what was asked for, so it stays above that hit.
        """
        word_count = self._query_words_in_title(row)
        if word_count <= len(self._query_stems) / 2:
            return 0
        lowest_score = self.hits[place].score * GONE_FACTOR
        for later_place in range(place + 1, len(self.hits)):
            score = self.hits[later_place].score
            if score < lowest_score:
                break
            later_row = self._row_at(later_place)
            if later_row and self._query_words_in_title(later_row) < word_count:
                return score
        return 0

    def _query_words_in_title(self, row: AnyRow) -> int:
        title_stems = bm25.stem_words(analyzer.significant_words(row["title"]))
        return len(self._query_stems.intersection(title_stems))

    @cached_property
    def _query_stems(self) -> set[str]:
        return set(bm25.stem_words(self.query.words))


def _load_rows(hits: Sequence[Hit]) -> list[AnyRow | None]:
    """Return the row of each hit as its checkout sees it, or None for a row that has just been deleted."""
    groups: dict[tuple[str, Viewpoint], list[int]] = defaultdict(list)
    for hit in hits:
        groups[hit.kind, hit.viewpoint].append(hit.ref)
    rows: dict[tuple[str, int], AnyRow] = {}
    for (kind, (_, root)), refs in groups.items():
        for ref, row in KINDS[kind].rows(refs, root).items():
            rows[kind, ref] = row
    return [rows.get((hit.kind, hit.ref)) for hit in hits]


def load_matches(hits: list[Hit]) -> list[Match]:
    """Pair each hit with its row, and leave out those whose rows have just been deleted."""
    return [Match(hit, row) for hit, row in zip(hits, _load_rows(hits), strict=True) if row]


def slice_page(matches: Iterator[Match], history: RankedHistory, request: SearchRequest) -> tuple[list[Item], bool]:
    """Return the items of the page that a request asks for, and whether more follow.

    The order is the matches with some of the history mixed in, and then the rest of the history. A first page takes
    none of that rest, so it can be short and still have more after it. The next page is then asked for with an offset
    of either `limit` or the number of rows so far. Both work.
    """
    if request.wants_history:
        hits = history.remaining_hits() if request.is_from_console else history.first_page_hits()
        mixed = _interleave(matches, hits, _is_for_history)
    else:
        mixed = _interleave(matches, history.remaining_hits(), _is_for_pending)
    offset = request.offset
    end = request.end
    items = list(islice(mixed, end + 1))
    if offset % request.limit == 0:  # the caller counts whole pages, and so counts rows that a short first page lacked
        shortfall = max(request.limit - len(items), 0)
        offset = max(offset - shortfall, 0)
        end -= shortfall
    missing = end + 1 - len(items)  # one beyond the page shows whether there are more
    if missing > 0:
        items += islice(history.remaining_hits(), missing)
    return items[offset:end], len(items) > end


def _interleave(matches: Iterator[Match], history: Iterator[Hit], is_reserved: Callable[[int], bool]) -> Iterator[Item]:
    """Yield both in one order, with the history at the reserved places. When either runs out, the other fills in.

    Places must be reserved because search by meaning finds memories for almost any query.
    """
    item: Item | None
    for place in count():
        if is_reserved(place):
            item = next(history, None) or next(matches, None)
        else:
            item = next(matches, None) or next(history, None)
        if item is None:
            return
        yield item


def _is_for_history(place: int) -> bool:
    """Whether a place in the order, counted from 0, is reserved for the history in a search that includes it."""
    if place <= FIRST_HISTORY_PLACE:
        return place == FIRST_HISTORY_PLACE
    return place % HISTORY_SPACING == 0


def _is_for_pending(place: int) -> bool:
    """Whether a place is reserved for evidence that waits to be distilled, in a search without the history."""
    return (place + 1) % HISTORY_SPACING == 0


def page_matches(items: Sequence[Item], asking_checkout: Checkout | None) -> list[Match]:
    """Return a page's matches, with memories and concepts before the history. Each snippet is a whole passage.

    A row gets the authors of its duplicates, and the name of its project if that is not the asking one.
    """
    matches = [item for item in items if isinstance(item, Match)]
    matches += load_matches([item for item in items if isinstance(item, Hit)])

    by_viewpoint: dict[Viewpoint, list[AnyRow]] = defaultdict(list)
    for match in matches:
        by_viewpoint[match.hit.viewpoint].append(match.row)
    for (project_id, root), rows in by_viewpoint.items():
        memory_rows.add_other_authors(rows, project_id, root)

    asking_project_id = asking_checkout.project_id if asking_checkout else None
    passages = index_file.read_passages([match.hit.document for match in matches if not match.row["snippet"]])
    for match in matches:
        row = match.row
        checkout = match.hit.checkout
        if checkout and checkout.project_id != asking_project_id:
            row["from_project"] = checkout.project.name
            row["from_project_id"] = checkout.project_id
        row["snippet"] = row["snippet"] or passages.get(match.hit.document, "")
    return matches
