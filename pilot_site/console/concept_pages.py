"""Browsing and reading concepts."""

import posixpath
from importlib import import_module
from typing import Any
from urllib.parse import urlencode

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from knowledge import bundles, concepts, okf, plain, tasks
from knowledge.links import Place
from knowledge.models import Concept
from memories.errors import NotFound
from memories.models import Checkout
from pilot_site.console import concept_links, pages, searching

PAGE = 200
SEARCH_PAGE = 30
EDITED = ("type", "title", "description", "tags", "status", "stale_after", "body")
LISTED = ("type", "title", "scope", "status", "stale", "trust", "changed_since_verified", "problem")
SHOWN_ELSEWHERE = {*EDITED, "sources", "generated", "verified"}


def _checkout(request: HttpRequest) -> Checkout:
    project = pages.chosen_project(request)
    if not project:
        raise NotFound("Knowledge belongs to a project. Work in one with an agent first.")
    return pages.checkout_of(project)


def _scope(request: HttpRequest) -> str | None:
    return scope if (scope := request.GET.get("scope")) in bundles.SCOPES else None


def _url(view: str, checkout: Checkout, name: str, scope: str | None = None) -> str:
    return f"{reverse(view, args=[name])}?{urlencode({'project': checkout.project_id, 'scope': scope or ''})}"


@require_safe
@pages.explaining
def knowledge(request: HttpRequest) -> HttpResponse:
    project = pages.chosen_project(request)
    checkout = pages.checkout_of(project) if project else None
    context: dict[str, Any] = {"section": "knowledge", "projects": pages.choices(), "marker": None}
    if checkout:
        asked = searching.box(request)
        if not bundles.has_folder(checkout):
            context["lost_folders"] = checkout.project.checkouts.order_by("pk")
            context["has_no_folder"] = True
            tasks.keep_up(checkout)  # search does this only for a folder
        if asked.query or asked.is_across_projects:
            found = searching.search(asked, checkout, "knowledge", SEARCH_PAGE)
            context |= {"rows": found.results.results, **asked.context(), **found.context()}
        else:
            context["notice"] = tasks.keep_up(checkout)
            every = Concept.objects.filter(Q(checkout=checkout.pk) | Q(checkout=None), project=project)
            rows = sorted(
                map(_row, every.defer("body", "links", "cited", "tags")), key=lambda row: (row["folder"], row["id"])
            )
            number = min(max(pages.number(request, "page"), 1), (len(rows) - 1) // PAGE + 1)
            context |= {"rows": rows[(number - 1) * PAGE :][:PAGE], "count": len(rows), "previous": max(number - 1, 0)}
            context["next"] = number + 1 if len(rows) > number * PAGE else 0
    return pages.page(request, "knowledge.html", project, can_write=bool(checkout), **context)


def _row(concept: Concept) -> dict[str, Any]:
    row = {name: getattr(concept, name) for name in LISTED}
    snippet = plain.of_concept(concept.description)
    return row | {"id": concept.name, "folder": posixpath.dirname(concept.path), "snippet": snippet}


@require_safe
@pages.explaining
def concept(request: HttpRequest, id: str) -> HttpResponse:
    checkout = _checkout(request)
    found = concepts.get(checkout, id, _scope(request))
    here = Place(bundles.Bundle(checkout, found["scope"]), f"{found['id']}.md")
    other_keys = {key: value for key, value in found["frontmatter"].items() if key not in SHOWN_ELSEWHERE}
    return pages.page(
        request,
        "concept.html",
        checkout.project,
        section="knowledge",
        concept=found,
        trail=concept_links.trail(here),
        leaf=posixpath.basename(here.name),
        html=concept_links.html(here, found["body"]),
        sources=concept_links.sources(here, found["sources"]),
        backlinks=concept_links.backlinks(here),
        entries=[concept_links.entry(here, key, value) for key, value in other_keys.items()],
        stale_at=okf.instant(found["stale_after"] or ""),
    )


def __getattr__(name: str) -> Any:
    """Editing has moved to a module that imports this one."""
    if name in ("ConceptForm", "edit", "mark"):
        return getattr(import_module("pilot_site.console.concept_editing"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
