"""The search box that the list pages share."""

from dataclasses import dataclass
from typing import Any

from django.http import HttpRequest

from memories.models import Checkout
from memories.search import find, words
from memories.search.filters import Filters
from memories.text import printable
from pilot_site.console import pages


@dataclass(frozen=True)
class Box:
    query: str
    is_across_projects: bool
    page: int

    def context(self) -> dict[str, Any]:
        marker = words.marker(words.parse(self.query))
        return {"query": self.query, "all_projects": self.is_across_projects, "marker": marker}


@dataclass(frozen=True)
class Found:
    results: find.Results
    page: int
    has_next: bool

    def context(self) -> dict[str, Any]:
        return {
            "notice": " ".join(self.results.notices),
            "previous": self.page - 1,
            "next": self.page + 1 if self.has_next else 0,
        }


def box(request: HttpRequest) -> Box:
    return Box(
        query=printable(request.GET.get("q", "")).strip(),
        is_across_projects=bool(request.GET.get("all")),
        page=max(pages.number(request, "page"), 1),
    )


def search(
    asked: Box, checkout: Checkout, scope: str, size: int, filters: Filters = find.NO_FILTERS, freshness: str = ""
) -> Found:
    """A page that is not there, as after a filter was narrowed, gives way to the first."""
    last_page = find.MAX_OFFSET // size + 1
    page = asked.page if asked.page <= last_page else 1
    request = find.Request(asked.query, scope, size, (page - 1) * size, filters, freshness, compares_at_home=True)
    results = find.answer(request, None if asked.is_across_projects else checkout)
    if page > 1 and not results.results:
        return search(Box(asked.query, asked.is_across_projects, 1), checkout, scope, size, filters, freshness)
    return Found(results, page, has_next=results.has_more and page < last_page)
