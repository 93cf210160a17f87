"""The lists of a project's memories: the current ones with search and filters, the rules, and the forgotten ones."""

import os
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from django.core.paginator import Paginator
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from memories import recalls
from memories.archives import incoming
from memories.index import analyzer, index_file
from memories.lib import bulk
from memories.models import BulkAction, Checkout, Memory, Project, Replacement, Retraction
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_rows, rules
from memories.schemas import AnyRow
from memories.search import engine, scopes
from memories.search.parameters import Filters
from memories.store import restoring
from memories.text.strings import printable
from memories.views import pages, project_summary, search_box
from memories.views.project_summary import FACETS, Summary

PAGE_SIZE = 40
RULES_PAGE_SIZE = 100
FRESHNESS_SCAN = 2000  # freshness is not stored, so its filter looks at this many of the newest memories
NEWEST_FIRST = ("-created_at", "-pk")


class Picker(NamedTuple):
    """One of the filters above the list."""

    name: str
    options: list[str]
    chosen: str  # empty if the filter is off


@require_safe
@pages.project_page
def memory_list(request: HttpRequest, project: Project) -> HttpResponse:
    checkout = pages.main_checkout(project)
    archive_notices = [incoming.read_if_changed(present) for present in project.present_checkouts()]
    summary = project_summary.cached_summary(project)
    chosen = _chosen_filters(request)
    box = search_box.read_search_box(request)
    if box.is_search:
        listing = search_box.search_results_page(
            box, checkout, "memories", PAGE_SIZE, _as_filters(chosen), chosen["freshness"]
        )
    else:
        listing = _newest_memories(checkout, chosen, box.page, summary["count"])
    notices = [max(archive_notices, default=""), *listing.results.notices]  # one checkout's notice is enough
    listing.results.notices = list(dict.fromkeys(filter(None, notices)))
    return pages.render_page(
        request,
        "memories/memories.html",
        project,
        section="memories",
        summary=summary,
        filters=_pickers(chosen, summary),
        is_filtered=any(chosen.values()),
        can_select=any(row["kind"] == "memory" for row in listing.results.results),
        undoable=BulkAction.objects.filter(project_id=project.pk, can_undo=True).defer("undo_data").order_by("-pk"),
        rows=_rows_for_template(listing.results.results, by_day=not box.query),
        **box.context(),
        **listing.context(),
    )


@index_file.retry_if_damaged
def matching_memory_ids(request: HttpRequest, project: Project, limit: int) -> list[int]:
    """Return the newest memories that pass the list's filters and have all the words of its query.

    The list also shows what is only similar in meaning, which is no ground for changing a memory unseen.
    """
    checkout = pages.main_checkout(project)
    chosen = _chosen_filters(request)
    memories = _filtered_memories(checkout, chosen)
    if text := search_box.read_search_box(request).query:
        query = analyzer.with_word_starts(analyzer.parse_query(text))
        areas = scopes.project_scope(checkout).updated_areas(["memory"], _as_filters(chosen))
        memories = memories.filter(
            pk__in=bulk.in_list(ref for area in areas for ref in area.refs_with_words(query, limit))
        )
    if chosen["freshness"]:
        in_state = _in_state(memories, chosen["freshness"], ProjectCheckouts(project))
        return [memory.pk for memory in islice(in_state, limit)]
    return list(memories.values_list("pk", flat=True)[:limit])


def _chosen_filters(request: HttpRequest) -> dict[str, str]:
    return {name: printable(request.GET.get(name, "")) for name in (*FACETS, "freshness")}


def _as_filters(chosen: dict[str, str]) -> Filters:
    return Filters(type=chosen["type"], exact_author=chosen["author"], agent=chosen["agent"])


def _pickers(chosen: dict[str, str], summary: Summary) -> list[Picker]:
    """Return the filters. One stays on when its last memory has gone, or the next action would take all the others."""
    offered = summary["options"] | {"freshness": list(freshness.STATES)}
    pickers = []
    for name, options in offered.items():
        if chosen[name] and chosen[name] not in options:
            options = [chosen[name], *options]
        pickers.append(Picker(name, options, chosen[name]))
    return pickers


def _filtered_memories(checkout: Checkout, chosen: dict[str, str]) -> QuerySet[Memory]:
    facets = {name: chosen[name] for name in FACETS if chosen[name]}
    return memory_rows.current_memories(checkout).filter(**facets).order_by(*NEWEST_FIRST)


def _newest_memories(checkout: Checkout, chosen: dict[str, str], page: int, count: int) -> search_box.ResultsPage:
    """Return a page of the newest memories. It reads the database, since the index stops at its largest offset."""
    newest = _filtered_memories(checkout, chosen)
    checkouts = ProjectCheckouts(checkout.project)
    state = chosen["freshness"]
    fetched = _fetch_page(newest, page, state, checkouts)
    if page > 1 and not fetched:
        page = 1
        fetched = _fetch_page(newest, page, state, checkouts)
    has_next = len(fetched) > PAGE_SIZE

    results = engine.SearchResults(_as_rows(fetched[:PAGE_SIZE], checkout, checkouts), has_next)
    if state and count > FRESHNESS_SCAN:
        results.notices.append(f"The freshness filter covers the newest {FRESHNESS_SCAN:,} memories.")
    return search_box.ResultsPage(results, page, has_next)


def page_of_memories(request: HttpRequest, checkout: Checkout, memory_ids: list[int]) -> dict[str, Any]:
    """Return the context of parts/memory_rows.html and of the pager, for another page that lists memories."""
    page = Paginator(memory_ids, PAGE_SIZE).get_page(pages.page_number(request))
    by_id = memory_rows.load_for_rows(page)
    rows = _as_rows([by_id[pk] for pk in page if pk in by_id], checkout, ProjectCheckouts(checkout.project))
    return {"rows": _rows_for_template(rows, by_day=False), "count": page.paginator.count} | pages.pager_context_for(
        page
    )


def _as_rows(memories: list[Memory], checkout: Checkout, checkouts: ProjectCheckouts) -> list[AnyRow]:
    rows = memory_rows.full_rows(memories, checkout.root if checkout.pk else None)
    for row, memory in zip(rows, memories, strict=True):
        memory_rows.set_freshness_from_own_checkout(row, memory, checkouts)
    return memory_rows.group_duplicates(rows)


def _fetch_page(newest: QuerySet[Memory], page: int, state: str, checkouts: ProjectCheckouts) -> list[Memory]:
    """Return a page of memories, plus one if there is a next page. A Paginator would count them all to find out."""
    start = (page - 1) * PAGE_SIZE
    end = start + PAGE_SIZE + 1
    if not state:
        return list(newest[start:end])
    return list(islice(_in_state(newest, state, checkouts), start, end))


def _in_state(newest: QuerySet[Memory], state: str, checkouts: ProjectCheckouts) -> Iterator[Memory]:
    for memory in newest[:FRESHNESS_SCAN]:
        if freshness.worst_file_state(memory, checkouts.root_for(memory)) == state:
            yield memory


def _rows_for_template(rows: list[AnyRow], by_day: bool) -> list[dict[str, Any]]:
    """Add to each row its local time, its day's heading, the folder that it was compared with, and its recalls."""
    recalls.store_logged_entries()
    recalled = recalls.times_given(row["id"] for row in rows)
    memory_ids = [row["id"] for row in rows if row["kind"] == "memory"]
    rule_ids = set(Memory.objects.filter(pk__in=memory_ids, rule=True).values_list("pk", flat=True))
    shown = []
    for row in rows:
        created_at = datetime.fromisoformat(row["created_at"]).astimezone()
        compared_with = str(row.get("compared_with", ""))
        extras = {
            "at": created_at,
            "day": created_at.date() if by_day else None,
            "is_rule": row["id"] in rule_ids,
            "folder": os.path.basename(compared_with),
            "recalled": recalled.get(str(row["id"]), 0),
        }
        shown.append({**row, **extras})
    return shown


@require_safe
@pages.project_page
def rule_list(request: HttpRequest, project: Project) -> HttpResponse:
    checkout = pages.main_checkout(project)
    incoming.read_if_changed(checkout)
    own = rules.standing_rules(project)
    page = Paginator(own + rules.untold_rules(project), RULES_PAGE_SIZE).get_page(pages.page_number(request))
    on_page = Memory.objects.filter(pk__in=[rule.pk for rule in page])
    counted = on_page.annotate(times_said=Count("sources__session", distinct=True)).in_bulk()
    shown = [counted[rule.pk] for rule in page]
    context = {"section": "rules", "count": len(own), "rules": shown, **pages.pager_context_for(page)}
    return pages.render_page(request, "memories/rules.html", project, **context)


@require_safe
@pages.project_page
def forgotten_list(request: HttpRequest, project: Project) -> HttpResponse:
    forgotten = Memory.objects.filter(project=project, status=Memory.Status.RETRACTED, purged=False)
    not_restored = forgotten.exclude(uid__in=Replacement.objects.values("target"))
    undone_merges = Retraction.objects.filter(reason=restoring.UNDO_REASON).values("target")
    page = Paginator(not_restored.exclude(uid__in=undone_merges).order_by(*NEWEST_FIRST), PAGE_SIZE).get_page(
        pages.page_number(request)
    )
    context = {"section": "memories", "memories": page, **pages.pager_context_for(page)}
    return pages.render_page(request, "memories/forgotten.html", project, **context)
