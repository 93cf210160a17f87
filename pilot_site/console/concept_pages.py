"""Browsing and reading concepts."""

import posixpath
from dataclasses import dataclass
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from knowledge import tasks
from knowledge.bundles import layout
from knowledge.bundles.links import BundlePath
from knowledge.concepts import editor, operations
from knowledge.models import Concept
from knowledge.okf import spec
from memories.models import Checkout
from memories.text import markdown_plain
from memories.views import pages, search_box
from pilot_site.console import concept_links
from pilot_site.console.concept_requests import chosen_checkout, chosen_scope

PAGE_SIZE = 200
SEARCH_PAGE_SIZE = 30
EDITED = (*editor.FRONTMATTER_FIELDS, "body")
SHOWN_ELSEWHERE = {*EDITED, "sources", "generated", "verified"}


@dataclass(frozen=True)
class ListedConcept:
    """A concept in the list. The template reads a search result by the same names."""

    id: str
    folder: str
    type: str
    title: str
    snippet: str
    scope: str
    status: str
    stale: bool
    trust: str
    changed_since_verified: bool
    problem: str


@require_safe
@pages.show_refusals
def concept_list(request: HttpRequest) -> HttpResponse:
    project = pages.chosen_project(request)
    context: dict[str, Any] = {"section": "knowledge", "marker": None, "can_write": False}
    if project:
        context["can_write"] = True
        context |= _contents(pages.main_checkout(project), search_box.read_search_box(request))
    return pages.render_page(request, "knowledge/knowledge.html", project, projects=pages.project_choices(), **context)


def _contents(checkout: Checkout, asked: search_box.SearchBox) -> dict[str, Any]:
    context: dict[str, Any] = {}
    if not layout.has_folder(checkout):
        context["has_no_folder"] = True
        context["lost_folders"] = checkout.project.checkouts.order_by("pk")
        tasks.refresh_concepts(checkout)  # search does this only for a folder
    if not asked.is_search:
        return context | _listing(checkout, asked.page)
    found = search_box.search_results_page(asked, checkout, "knowledge", SEARCH_PAGE_SIZE)
    context["rows"] = found.results.results
    return context | asked.context() | found.context()


def _listing(checkout: Checkout, page_number: int) -> dict[str, Any]:
    notice = tasks.refresh_concepts(checkout)
    in_either_bundle = Q(checkout=checkout.pk) | Q(checkout=None)
    listed = Concept.objects.filter(in_either_bundle, project=checkout.project)
    in_order = sorted(listed.defer("body", "links", "cited", "tags"), key=_folder_and_name)
    page = Paginator(in_order, PAGE_SIZE).get_page(page_number)
    return {
        "notice": notice,
        "rows": [_row(concept) for concept in page],
        "count": len(in_order),
        **pages.pager_context_for(page),
    }


def _folder_and_name(concept: Concept) -> tuple[str, str]:
    return posixpath.dirname(concept.path), concept.name


def _row(concept: Concept) -> ListedConcept:
    return ListedConcept(
        id=concept.name,
        folder=posixpath.dirname(concept.path),
        type=concept.type,
        title=concept.title,
        snippet=markdown_plain.plain_concept(concept.description),
        scope=concept.scope,
        status=concept.status,
        stale=concept.stale,
        trust=concept.trust,
        changed_since_verified=concept.changed_since_verified,
        problem=concept.problem,
    )


@require_safe
@pages.show_refusals
def concept_detail(request: HttpRequest, id: str) -> HttpResponse:
    checkout = chosen_checkout(request)
    found = operations.read_concept(checkout, id, chosen_scope(request))
    bundle = layout.Bundle(checkout, found["scope"])
    here = BundlePath(bundle, f"{found['id']}.md")
    entries = []
    for key, value in found["frontmatter"].items():
        if key not in SHOWN_ELSEWHERE:
            entries.append(concept_links.frontmatter_entry(here, key, value))
    return pages.render_page(
        request,
        "knowledge/concept.html",
        checkout.project,
        section="knowledge",
        concept=found,
        trail=concept_links.breadcrumbs(here),
        leaf=posixpath.basename(here.name),
        html=concept_links.render_body(here, found["body"]),
        sources=concept_links.source_links(here, found["sources"]),
        backlinks=concept_links.backlinks(here),
        entries=entries,
        stale_at=spec.parse_instant(found["stale_after"] or ""),
    )
