"""Browsing and reading concepts."""

import posixpath
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils.safestring import SafeString
from django.views.decorators.http import require_safe

from knowledge import tasks
from knowledge.bundles import layout, links
from knowledge.bundles.links import BundlePath
from knowledge.concepts import editor, operations
from knowledge.models import Concept
from knowledge.okf import spec
from knowledge.views import navigation
from knowledge.views.navigation import Link, chosen_checkout, chosen_scope
from memories.lib.errors import NotFound, Refused
from memories.lib.files import decode_text
from memories.models import Checkout
from memories.text import frontmatter, markdown_html, markdown_plain
from memories.text.frontmatter import UnreadableDocument
from memories.text.strings import printable
from memories.views import pages, search_box

# JOINED: What a bundle holds besides concepts: its folders, indexes, logs and other files.

MAX_LISTED = 1000


@require_safe
@pages.show_refusals
def browse_bundle(request: HttpRequest, path: str = spec.ROOT) -> HttpResponse:
    here, file = _find(request, path)
    if file.is_dir():
        names = _names_in(file)
        shown = _below(here, spec.INDEX)
    else:
        names = []
        shown = here
    if here.path == spec.ROOT:
        title = f"{here.bundle.scope.capitalize()} bundle"
        trail = []
    else:
        title = posixpath.basename(here.path)
        trail = navigation.breadcrumbs(here)
    listed = []
    for name in names[:MAX_LISTED]:
        listed.append(Link(name, navigation.page_url(_below(here, name))))
    return pages.render_page(
        request,
        "knowledge/bundle.html",
        here.bundle.checkout.project,
        section="knowledge",
        name=title,
        trail=trail,
        html=_html(shown),
        listed=listed,
        unlisted=len(names) - len(listed),
    )


def _find(request: HttpRequest, path: str) -> tuple[BundlePath, Path]:
    within_reach = layout.available_bundles(chosen_checkout(request), chosen_scope(request))
    if not within_reach:
        raise NotFound(layout.FOLDER_MISSING)
    here = links.follow_link(within_reach[0], [path.rstrip("/")])
    if here:
        file = here.on_disk()
        if file:
            return here, file
    missing = "bundle" if path == spec.ROOT else path
    raise NotFound(f"There is no {missing} in this project's knowledge.")


def _names_in(folder: Path) -> list[str]:
    """Without those that are hidden, or that no address could hold. A folder's name ends in a slash."""
    names = []
    for child in folder.iterdir():
        name = child.name
        if name.startswith(".") or "\n" in name or printable(name) != name:
            continue
        if child.is_dir():
            name += "/"
        names.append(name)
    return sorted(names)


def _below(folder: BundlePath, name: str) -> BundlePath:
    return BundlePath(folder.bundle, posixpath.normpath(f"{folder.path}/{name}"))


def _html(place: BundlePath) -> SafeString | None:
    content = place.bundle.read(place.path)
    if content is None:
        return None
    try:
        text = decode_text(content)
    except UnicodeDecodeError as error:
        raise Refused(f"{place.path} is not UTF-8 text. The file is {place.on_disk()}.") from error
    if not place.path.endswith(".md"):
        return markdown_html.as_plain_text(text)
    try:
        document = frontmatter.parse_document(text)
    except UnreadableDocument:
        return markdown_html.as_plain_text(text)
    return navigation.render_body(place, document.markdown)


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
            entries.append(navigation.frontmatter_entry(here, key, value))
    return pages.render_page(
        request,
        "knowledge/concept.html",
        checkout.project,
        section="knowledge",
        concept=found,
        trail=navigation.breadcrumbs(here),
        leaf=posixpath.basename(here.name),
        html=navigation.render_body(here, found["body"]),
        sources=navigation.source_links(here, found["sources"]),
        backlinks=navigation.backlinks(here),
        entries=entries,
        stale_at=spec.parse_instant(found["stale_after"] or ""),
    )
