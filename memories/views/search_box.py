"""The search box that the list pages share."""

from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest

from memories.index import analyzer
from memories.models import Checkout
from memories.search import engine, parameters
from memories.search.parameters import Filters
from memories.text.strings import printable
from memories.views import pages


@dataclass(frozen=True)
class SearchBox:
    query: str
    is_across_projects: bool
    page: int

    @property
    def is_search(self) -> bool:
        """Whether the index is needed. Otherwise a page lists its own project's rows."""
        return bool(self.query) or self.is_across_projects

    def context(self) -> dict[str, Any]:
        return {
            "query": self.query,
            "all_projects": self.is_across_projects,
            "marker": analyzer.highlight_pattern(analyzer.parse_query(self.query)),
        }


@dataclass(frozen=True)
class ResultsPage:
    results: engine.SearchResults
    page: int
    has_next: bool

    def context(self) -> dict[str, Any]:
        notice = " ".join(self.results.notices)
        return pages.pager_context(self.page, self.has_next) | {"notice": notice}


def read_search_box(request: HttpRequest) -> SearchBox:
    return SearchBox(
        query=printable(request.GET.get("q", "")).strip(),
        is_across_projects=bool(request.GET.get("all")),
        page=pages.page_number(request),
    )


def search_results_page(
    asked: SearchBox,
    checkout: Checkout,
    scope: str,
    size: int,
    filters: Filters = parameters.NO_FILTERS,
    freshness: str = "",
) -> ResultsPage:
    """If the page is not there, as after a filter was narrowed, the first is shown."""
    last_page = parameters.MAX_OFFSET // size + 1
    if asked.page > last_page:
        asked = replace(asked, page=1)
    offset = (asked.page - 1) * size
    request = parameters.SearchRequest(asked.query, scope, size, offset, filters, freshness, compares_at_home=True)
    asked_from = None if asked.is_across_projects else checkout
    results = engine.run_search(request, asked_from)
    if asked.page > 1 and not results.results:
        first_page = replace(asked, page=1)
        return search_results_page(first_page, checkout, scope, size, filters, freshness)
    has_next = results.has_more and asked.page < last_page
    return ResultsPage(results, asked.page, has_next)
