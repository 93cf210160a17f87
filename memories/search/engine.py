"""A search from start to finish, for the API, the commands and the Console."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from memories import recalls
from memories.index import index_file
from memories.kinds import Kind
from memories.models import Checkout, Memory, Recall
from memories.projects import plain_folders, worktree_paths
from memories.projects.related_checkouts import ProjectCheckouts
from memories.projects.resolver import checkout_to_read
from memories.results import memory_rows
from memories.results.memory_rows import MEMORY_KIND
from memories.schemas import AnyRow, Page
from memories.search import pagination, parameters, passages, scopes
from memories.search.history_ranking import RankedHistory
from memories.search.pagination import Match, OrderedMatches
from memories.search.parameters import NO_FILTERS, SearchIn, SearchRequest
from memories.search.scopes import Hit, SearchScope
from memories.text.strings import printable

UID_QUERY = re.compile(r"#?([0-9a-f]{8,64})")
AFTER_HEX_DIGITS = "g"
MAX_UID_MATCHES = 10
UNKNOWN_PROJECT = "Pilot knows no project in {folder}. Search from a repository, or from where its sessions ran."
CUT_SHORT = "There are more matches than Pilot looks through. Narrow the query, or add a filter."


@dataclass
class SearchResults:
    results: list[AnyRow] = field(default_factory=list)
    has_more: bool = False
    notices: list[str] = field(default_factory=list)


@index_file.retry_if_damaged
def run_search(request: SearchRequest, checkout: Checkout | None) -> SearchResults:
    """Return one page of results, as seen from a checkout or, with none, across all projects.

    The index keeps each project in two parts: its memories and concepts, and its history. They are ranked apart, and
    then share the page. An `Area` is one part, narrowed to the documents that this search may return.

    Steps 5 and 6 only set up iterators. Hits are ranked, and their rows loaded, as far as step 7 reads them.
    """
    # 1. Start to embed the query, in another thread.
    request.start_embedding()

    # 2. Decide which projects the search may see.
    if checkout:
        scope = scopes.checkout_scope(checkout)
        request = _with_normalized_path(request, checkout)
    else:
        scope = scopes.all_projects_scope()

    # 3. Read the day files and concepts that have changed on disk.
    notices = _refresh_rows(scope, request.kinds)
    if checkout and not scope.has_projects:
        notices.append(UNKNOWN_PROJECT.format(folder=checkout.path))

    # 4. Index the memories and concepts that have changed, and narrow them by the filters.
    kind_names = [kind.name for kind in request.kinds]
    areas = scope.updated_areas(kind_names, request.filters)

    # 5. Rank them.
    ordered = OrderedMatches(areas, request)
    matches = iter(ordered)
    if "memory" in kind_names and request.filters == NO_FILTERS:
        matches = _with_uid_matches_first(matches, request.text, scope)
    if request.is_from_console or not checkout:
        matches = _with_freshness_from_own_checkouts(matches)
    if request.freshness:
        matches = (match for match in matches if match.row["freshness"] == request.freshness)

    # 6. Do the same for the history. A search of memories alone still gets the evidence that waits to be distilled.
    if request.wants_history:
        history = RankedHistory(scope.updated_history_areas(request.filters), request.query)
    elif "memory" in kind_names and not request.freshness and not request.filters.rule:
        history = RankedHistory(scope.updated_pending_areas(request.filters), request.query, by_meaning=False)
    else:
        history = RankedHistory([], request.query)

    # 7. Mix the two, with about one row in four for the history, and cut out the page.
    items, has_more = pagination.slice_page(matches, history, request)
    is_next_page_refused = has_more and request.end > parameters.MAX_OFFSET
    ran_out_of_candidates = not has_more and (ordered.is_cut_short or history.is_cut_short)
    if is_next_page_refused or ran_out_of_candidates:
        notices.append(CUT_SHORT)

    # 8. Finish its rows, and choose the passages that they show.
    page = pagination.page_matches(items, checkout)
    if request.is_from_console:
        passages.cut_short_snippets(page, request.query)
    else:
        is_first_answer = request.text.strip() and not request.offset
        passages.fill_reply(page, history.best_hits if is_first_answer else [], request.query, notices)
    return SearchResults([match.row for match in page], has_more, notices)


def search_project(params: SearchIn, log_recall: bool = False) -> Page:
    """Search from the folder `params.cwd`. With `log_recall`, the ids of the results go into the recall log."""
    request = parameters.build_request(params)
    request.start_embedding()  # so that the model works while the checkout is looked up
    checkout = checkout_to_read(params.cwd)
    advice = plain_folders.join_advice_at(checkout, params.cwd)
    page = run_search(request, checkout)
    if log_recall:
        recalls.log_recall(checkout.project_id, Recall.Kind.SEARCH, [row["id"] for row in page.results])
    return Page(results=page.results, has_more=page.has_more, notices=page.notices + advice)


def search_all_projects(params: SearchIn) -> Page:
    """Search every project, for the user's own command. No route leads here, since agents use the routes."""
    page = run_search(parameters.build_request(params), checkout=None)
    return Page(results=page.results, has_more=page.has_more, notices=page.notices)


def _with_normalized_path(request: SearchRequest, checkout: Checkout) -> SearchRequest:
    """Return the request with its `file` filter in the form in which memories store their paths."""
    if not request.filters.file:
        return request
    [path] = worktree_paths.normalize_paths([printable(request.filters.file)], checkout)
    return replace(request, filters=replace(request.filters, file=path))


def _refresh_rows(scope: SearchScope, kinds: list[Kind]) -> list[str]:
    """Let each kind bring its rows up to date, and return their notices for the user, each once."""
    notices = []
    for checkout in scope.checkouts:
        for kind in kinds:
            if checkout.pk and kind.refresh:
                notices.append(kind.refresh(checkout))
    if MEMORY_KIND in kinds:
        for nested in scope.nested:
            notices.append(memory_rows.refresh_memories(nested.checkout))
    return [notice for notice in dict.fromkeys(notices) if notice]


def _with_uid_matches_first(matches: Iterator[Match], text: str, scope: SearchScope) -> Iterator[Match]:
    """Yield the memories whose uid starts with the query, and then the other matches."""
    hits = []
    if uid_query := UID_QUERY.fullmatch(text.strip().lower()):
        prefix = uid_query[1]
        memories = Memory.objects.filter(uid__range=(prefix, prefix + AFTER_HEX_DIGITS))
        for memory in memories.order_by("pk")[:MAX_UID_MATCHES]:
            checkout = scope.checkout_showing(memory)
            is_visible = checkout or memory.everywhere
            if is_visible and not memory.purged:
                hits.append(Hit.for_memory(memory.pk, checkout))
    yield from pagination.load_matches(hits)
    memory_ids = {hit.ref for hit in hits}
    for match in matches:
        if match.hit.kind != "memory" or match.hit.ref not in memory_ids:
            yield match


def _with_freshness_from_own_checkouts(matches: Iterator[Match]) -> Iterator[Match]:
    """Yield the matches, with each memory's files compared in the checkout that has its work."""
    by_project: dict[int, ProjectCheckouts] = {}
    for match in matches:
        row = match.row
        checkout = match.hit.checkout
        if checkout and row["kind"] == "memory" and row["freshness"]:
            if checkout.project_id not in by_project:
                by_project[checkout.project_id] = ProjectCheckouts(checkout.project)
            checkouts = by_project[checkout.project_id]
            if len(checkouts.all) > 1:  # otherwise the row was compared with the only one
                for memory in memory_rows.load_for_rows([row["id"]]).values():
                    memory_rows.set_freshness_from_own_checkout(row, memory, checkouts)
        yield match
