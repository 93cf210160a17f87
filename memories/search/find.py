"""Answering a search: which kinds it covers, how they share a page, and what the reader is told."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice

from memories.index import analyzer, embedding, index_file
from memories.kinds import KINDS, Kind
from memories.lib.errors import Refused
from memories.models import Checkout, Memory
from memories.projects import freshness, worktree_paths
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_rows
from memories.schemas import AnyRow, MemoryRow
from memories.search import current, history_ranking, ordering, paging, ranking, reach
from memories.search.areas import Hit, read_texts
from memories.search.filters import NO_FILTERS, Filters
from memories.search.ordering import Match, OrderedMatches
from memories.search.reach import SearchScope
from memories.text.strings import printable

MAX_QUERY_CHARS = 50_000
DEFAULT_LIMIT = 10
MAX_LIMIT = 100
MAX_OFFSET = 1000
UID_QUERY = re.compile(r"#?([0-9a-f]{8,64})")
AFTER_HEX_DIGITS = "g"
MAX_UID_MATCHES = 10
UNKNOWN_PROJECT = "Pilot knows no project in {folder}. Search from a repository, or from where its sessions ran."
CUT_SHORT = "There are more matches than Pilot looks through. Narrow the query, or add a filter."

Item = Match | Hit  # the history stays as hits, and only those on the page are loaded


@dataclass
class SearchResults:
    results: list[AnyRow] = field(default_factory=list)
    has_more: bool = False
    notices: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    text: str
    scope: str = "all"
    limit: int = DEFAULT_LIMIT
    offset: int = 0
    filters: Filters = NO_FILTERS
    freshness: str = ""  # only the memories in this state
    compares_at_home: bool = False  # judge freshness in the checkout that has a memory's work, not the asking one

    def __post_init__(self) -> None:
        if len(self.text) > MAX_QUERY_CHARS:
            raise Refused(f"query: at most {MAX_QUERY_CHARS:,} characters.")
        is_limit_valid = 1 <= self.limit <= MAX_LIMIT
        is_offset_valid = 0 <= self.offset <= MAX_OFFSET
        if not (is_limit_valid and is_offset_valid):
            raise Refused(f"limit must be from 1 to {MAX_LIMIT}, and offset from 0 to {MAX_OFFSET}.")
        if self.freshness and self.freshness not in freshness.STATES:
            raise Refused(f"freshness must be one of {', '.join(freshness.STATES)}.")

    @cached_property
    def query(self) -> analyzer.Query:
        return analyzer.parse_query(printable(self.text))

    def begin(self) -> None:
        """Start to embed the query. That is a search's longest step, and needs only the text."""
        model = embedding.model_for_query(self.query)
        if model:
            embedding.start_embedding(model, self.query.text)

    @property
    def end(self) -> int:
        return self.offset + self.limit

    @property
    def kinds(self) -> list[Kind]:
        """Those in its scope, other than the history."""
        primary = [kind for kind in KINDS.values() if not kind.secondary]
        if self.scope == "all":
            return primary
        return [kind for kind in primary if kind.scope == self.scope]

    @property
    def wants_history(self) -> bool:
        if self.freshness:  # only memories have one
            return False
        if self.scope != "all":
            return self.scope == "history"
        if self.text.strip():
            return True
        return replace(self.filters, include_inactive=False) != NO_FILTERS


def search_text(
    checkout: Checkout,
    text: str,
    *,
    scope: str = "all",
    limit: int = DEFAULT_LIMIT,
    offset: int = 0,
    filters: Filters = NO_FILTERS,
) -> SearchResults:
    request = Request(text, scope, limit, offset, filters)
    return run_search(request, checkout)


def run_search(request: Request, checkout: Checkout | None) -> SearchResults:
    """From a checkout or, with none, across all projects."""
    request.begin()
    if checkout:
        seen = reach.checkout_scope(checkout)
        request = _with_stored_path(request, checkout)
    else:
        seen = reach.all_projects_scope()
    notices = _refresh(seen, request.kinds)
    if checkout and not seen.has_projects:
        notices.append(UNKNOWN_PROJECT.format(folder=checkout.path))
    found = _page(request, seen, asker=checkout)
    found.notices = notices + found.notices
    return found


def _with_stored_path(request: Request, checkout: Checkout) -> Request:
    """Spell the `file` filter as memories store their paths."""
    if not request.filters.file:
        return request
    [path] = worktree_paths.normalize_paths([printable(request.filters.file)], checkout)
    filters = replace(request.filters, file=path)
    return replace(request, filters=filters)


def _refresh(seen: SearchScope, kinds: list[Kind]) -> list[str]:
    """Bring the rows up to date. Returns the notices that this gave, each once."""
    notices = []
    for checkout in seen.checkouts:
        for kind in kinds:
            if checkout.pk and kind.refresh:
                notices.append(kind.refresh(checkout))
    memory_kind = KINDS["memory"]
    if memory_kind in kinds and memory_kind.refresh:
        for neighbour in seen.neighbours:
            notices.append(memory_kind.refresh(neighbour.checkout))
    return [str(notice) for notice in dict.fromkeys(notices) if notice]


@index_file.retry_if_damaged
def _page(request: Request, seen: SearchScope, asker: Checkout | None) -> SearchResults:
    query = request.query
    filters = request.filters
    names = [kind.name for kind in request.kinds]
    areas = seen.primary(names, filters)
    ordered = OrderedMatches(areas, query, filters.include_inactive, expected=request.end + 1)

    matches = iter(ordered)
    if "memory" in names and filters == NO_FILTERS:
        matches = _with_uid_matches_first(seen, request.text, matches)
    if request.compares_at_home or not asker:
        matches = _compared_at_home(matches)
    if request.freshness:
        matches = _with_freshness(matches, request.freshness)

    leading: Iterator[Item]
    if request.wants_history:
        history = history_ranking.RankedHistory(seen.history(filters), query)
        leading = paging.interleave(matches, history.leading(), paging.is_for_history)
    else:
        # Evidence that is not distilled yet stands in for the memories that it may become.
        pending_areas = []
        if "memory" in names and not request.freshness:
            pending_areas = seen.pending(filters)
        history = history_ranking.RankedHistory(pending_areas, query, by_meaning=False)
        leading = paging.interleave(matches, history.rest(), paging.is_for_pending)
    page = paging.slice_page(leading, history.rest, request.limit, request.offset)

    if page.has_more:
        is_cut_short = request.end > MAX_OFFSET
    else:
        is_cut_short = ordered.is_cut_short or history.is_cut_short
    found = SearchResults(_rows(page.items, query, asker), page.has_more)
    if is_cut_short:
        found.notices.append(CUT_SHORT)
    return found


def _with_uid_matches_first(seen: SearchScope, text: str, matches: Iterator[Match]) -> Iterator[Match]:
    """A query that is the start of a uid finds that memory."""
    uid = UID_QUERY.fullmatch(text.strip().lower())
    if not uid:
        return matches
    by_uid = _hits_by_uid(seen, uid[1])
    refs = {hit.ref for hit in by_uid}

    def is_another(match: Match) -> bool:
        return match.hit.kind != "memory" or match.hit.ref not in refs

    return chain(_loaded(by_uid), filter(is_another, matches))


def _hits_by_uid(seen: SearchScope, start: str) -> list[Hit]:
    memories = Memory.objects.filter(uid__range=(start, start + AFTER_HEX_DIGITS))
    found = []
    for memory in memories.order_by("pk")[:MAX_UID_MATCHES]:
        checkout = seen.checkout_showing(memory)
        is_visible = checkout or memory.everywhere
        if is_visible and not memory.purged:
            found.append(Hit.of_memory(memory.pk, checkout))
    return found


def _compared_at_home(matches: Iterator[Match]) -> Iterator[Match]:
    homes: dict[int, ProjectCheckouts] = {}
    for match in matches:
        row = match.row
        checkout = match.hit.checkout
        if checkout and row["kind"] == "memory" and row["freshness"]:
            if checkout.project_id not in homes:
                homes[checkout.project_id] = ProjectCheckouts(checkout.project)
            _compare_at_home(row, homes[checkout.project_id])
        yield match


def _compare_at_home(row: MemoryRow, homes: ProjectCheckouts) -> None:
    if len(homes.all) <= 1:  # it has been compared with that one
        return
    memory_id = row["id"]
    memory = memory_rows.load_for_rows([memory_id]).get(memory_id)
    if memory:
        memory_rows.set_freshness_from_own_checkout(row, memory, homes)


def _with_freshness(matches: Iterator[Match], state: str) -> Iterator[Match]:
    for match in matches:
        if match.row["freshness"] == state:
            yield match


def _loaded(hits: list[Hit]) -> list[Match]:
    """Without those whose rows have just been deleted."""
    matches = []
    for hit, row in zip(hits, ordering.load_rows(hits), strict=True):
        if row:
            matches.append(Match(hit, row))
    return matches


def _rows(page: list[Item], query: analyzer.Query, asker: Checkout | None) -> list[AnyRow]:
    """On a page, memories and concepts come first."""
    primary = [item for item in page if isinstance(item, Match)]
    history = [item for item in page if isinstance(item, Hit)]
    matches = primary + _loaded(history)
    for match in matches:
        _name_other_project(match, asker)
    return ordering.finish_rows(matches, query)


def _name_other_project(match: Match, asker: Checkout | None) -> None:
    home = match.hit.checkout
    if not home:
        return
    if asker and asker.project_id == home.project_id:
        return
    match.row["from_project"] = home.project.name
    match.row["from_project_id"] = home.project_id


@index_file.retry_if_damaged
def hits(
    checkout: Checkout,
    query: analyzer.Query,
    kinds: Collection[str],
    count: int,
    filters: Filters = NO_FILTERS,
) -> list[Hit]:
    """The best document of each of the best rows in a checkout's own project."""
    if _is_only_history(kinds):
        found = history_ranking.best_pending_evidence(checkout, query, count, filters)
    else:
        areas = reach.project_scope(checkout).primary(kinds, filters)
        ranked = chain.from_iterable(tier.hits for tier in ranking.ranked_tiers(areas, query))
        found = list(islice(ranked, count))
    read_texts(found)
    return found


@index_file.retry_if_damaged
def ranked_rows(
    checkout: Checkout, text: str, kinds: list[str], count: int, filters: Filters = NO_FILTERS
) -> list[AnyRow]:
    """The best rows in a checkout's own project. With no text, the newest."""
    query = analyzer.parse_query(printable(text))
    if _is_only_history(kinds):
        pending = history_ranking.best_pending_evidence(checkout, query, count, filters)
        matches = _loaded(pending)
    else:
        areas = reach.project_scope(checkout).primary(kinds, filters)
        ordered = OrderedMatches(areas, query, filters.include_inactive)
        matches = list(islice(ordered, count))
    return ordering.finish_rows(matches, query)


def _is_only_history(kinds: Collection[str]) -> bool:
    if not kinds:
        return False
    return all(KINDS[name].secondary for name in kinds)


def distinct_memories(checkout: Checkout, query: analyzer.Query, count: int) -> list[Hit]:
    """The best that are current in a checkout's own project, with one for each lesson."""
    best = current.best_current_memories(reach.project_scope(checkout), query, count)
    return [found.hit for found in best]
