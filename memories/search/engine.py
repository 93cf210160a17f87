"""Answering a search: which kinds it covers, how they share a page, and what the reader is told."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from memories.index import analyzer, index_file
from memories.kinds import KINDS, Kind
from memories.models import Checkout, Memory
from memories.projects import plain_folders, worktree_paths
from memories.projects.related_checkouts import ProjectCheckouts
from memories.projects.resolver import checkout_to_read
from memories.results import memory_rows
from memories.schemas import AnyRow, MemoryRow, Page
from memories.search import history_ranking, pagination, parameters, scopes
from memories.search.pagination import Match, OrderedMatches
from memories.search.parameters import NO_FILTERS, Filters, SearchIn, SearchRequest
from memories.search.scopes import Hit, SearchScope
from memories.text.strings import printable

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


def search_text(
    checkout: Checkout,
    text: str,
    *,
    scope: str = "all",
    limit: int = parameters.DEFAULT_LIMIT,
    offset: int = 0,
    filters: Filters = NO_FILTERS,
) -> SearchResults:
    request = SearchRequest(text, scope, limit, offset, filters)
    return run_search(request, checkout)


def run_search(request: SearchRequest, checkout: Checkout | None) -> SearchResults:
    """From a checkout or, with none, across all projects."""
    request.begin()
    if checkout:
        seen = scopes.checkout_scope(checkout)
        request = _with_stored_path(request, checkout)
    else:
        seen = scopes.all_projects_scope()
    notices = _refresh(seen, request.kinds)
    if checkout and not seen.has_projects:
        notices.append(UNKNOWN_PROJECT.format(folder=checkout.path))
    found = _page(request, seen, asker=checkout)
    found.notices = notices + found.notices
    return found


def _with_stored_path(request: SearchRequest, checkout: Checkout) -> SearchRequest:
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
def _page(request: SearchRequest, seen: SearchScope, asker: Checkout | None) -> SearchResults:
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
        leading = pagination.interleave(matches, history.leading(), pagination.is_for_history)
    else:
        # Evidence that is not distilled yet stands in for the memories that it may become.
        pending_areas = []
        if "memory" in names and not request.freshness:
            pending_areas = seen.pending(filters)
        history = history_ranking.RankedHistory(pending_areas, query, by_meaning=False)
        leading = pagination.interleave(matches, history.rest(), pagination.is_for_pending)
    page = pagination.slice_page(leading, history.rest, request.limit, request.offset)

    if page.has_more:
        is_cut_short = request.end > parameters.MAX_OFFSET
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

    return chain(pagination.load_matches(by_uid), filter(is_another, matches))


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


def _rows(page: list[Item], query: analyzer.Query, asker: Checkout | None) -> list[AnyRow]:
    """On a page, memories and concepts come first."""
    primary = [item for item in page if isinstance(item, Match)]
    history = [item for item in page if isinstance(item, Hit)]
    matches = primary + pagination.load_matches(history)
    for match in matches:
        _name_other_project(match, asker)
    return pagination.finish_rows(matches, query)


def _name_other_project(match: Match, asker: Checkout | None) -> None:
    home = match.hit.checkout
    if not home:
        return
    if asker and asker.project_id == home.project_id:
        return
    match.row["from_project"] = home.project.name
    match.row["from_project_id"] = home.project_id


def search_project(params: SearchIn, checkout: Checkout | None = None) -> Page:
    request = parameters.build_request(params)
    return search_page(request, checkout or checkout_to_read(params.cwd), params.cwd)


def search_all_projects(params: SearchIn) -> Page:
    """For the user's own command. No route leads here, since agents use the routes."""
    return search_page(parameters.build_request(params), checkout=None, cwd="")


def search_page(request: parameters.SearchRequest, checkout: Checkout | None, cwd: str) -> Page:
    found = run_search(request, checkout)
    if checkout:
        found.notices += plain_folders.join_advice_at(checkout, cwd)
    return Page(results=found.results, has_more=found.has_more, notices=found.notices)
