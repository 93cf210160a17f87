"""The home page."""

import os
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from capture.connections import checks
from capture.hints import start_hint
from memories import recalls
from memories.archives import incoming
from memories.git import repos
from memories.models import Checkout, Memory
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_rows
from memories.schemas import AnyRow
from memories.search import engine
from memories.search.parameters import Filters
from memories.sharing import controls
from memories.views import pages, search_box
from pilot_site.console import summaries, week

PAGE_SIZE = 40
SHOWN_RULES = 3
FRESHNESS_SCAN = 2000  # freshness is not stored, so its filter looks at this many of the newest memories


class Picker(NamedTuple):
    """One of the filters above the list."""

    name: str
    options: list[str]
    chosen: str  # empty for any


@require_safe
@pages.show_refusals
def memory_list(request: HttpRequest) -> HttpResponse:
    project = pages.chosen_project(request)
    if not project:
        connected = list(filter(checks.is_connected, checks.AGENT_NAMES))
        return pages.render_page(request, "welcome.html", None, section="memories", connected=connected)

    checkout = pages.main_checkout(project)
    archive_notices = [incoming.read_if_changed(present) for present in project.present_checkouts()]
    summary = summaries.project_summary(project)
    pickers = _pickers(request, summary)
    chosen = {picker.name: picker.chosen for picker in pickers}
    asked = search_box.read_search_box(request)
    if asked.is_search:
        filters = Filters(type=chosen["type"], exact_author=chosen["author"], agent=chosen["agent"])
        found = search_box.search_results_page(asked, checkout, "memories", PAGE_SIZE, filters, chosen["freshness"])
    else:
        found = _newest(checkout, chosen, asked.page, summary["count"])
    _put_first(max(archive_notices, default=""), found.results)  # one of those is enough
    rows = _shown_rows(found.results.results, by_day=not asked.query)

    return pages.render_page(
        request,
        "home.html",
        project,
        section="memories",
        projects=pages.project_choices(),
        summary=summary,
        week=week.week_totals(project),
        progress=week.pending_work(project),
        rules=start_hint.standing_rules(project)[:SHOWN_RULES],
        traps=start_hint.top_traps(project),
        filters=pickers,
        is_filtered=any(chosen.values()),
        rows=rows,
        sharing=controls.sharing_state(checkout),
        can_share=bool(repos.repository_at(checkout.root)),
        **asked.context(),
        **found.context(),
    )


def _pickers(request: HttpRequest, summary: summaries.Summary) -> list[Picker]:
    offered = summary["options"] | {"freshness": list(freshness.STATES)}
    pickers = []
    for name, options in offered.items():
        chosen = request.GET.get(name, "")
        if chosen not in options:
            chosen = ""
        pickers.append(Picker(name, options, chosen))
    return pickers


def _put_first(notice: str, results: engine.SearchResults) -> None:
    notices = filter(None, [notice, *results.notices])
    results.notices = list(dict.fromkeys(notices))


def _shown_rows(rows: list[AnyRow], by_day: bool) -> list[dict[str, Any]]:
    """The rows, with what the template needs besides."""
    recalls.store_logged_entries()
    recalled = recalls.times_given(row["id"] for row in rows)
    shown = []
    for row in rows:
        created_at = datetime.fromisoformat(row["created_at"]).astimezone()
        compared_with = str(row.get("compared_with", ""))
        extras = {
            "at": created_at,
            "day": created_at.date() if by_day else None,
            "folder": os.path.basename(compared_with),
            "recalled": recalled.get(str(row["id"]), 0),
        }
        shown.append({**row, **extras})
    return shown


def _newest(checkout: Checkout, chosen: dict[str, str], page: int, count: int) -> search_box.ResultsPage:
    """Straight from the database, since the index gives no results past its largest offset."""
    facets = {name: chosen[name] for name in summaries.FACETS if chosen[name]}
    newest = memory_rows.current_memories(checkout).filter(**facets).order_by("-created_at", "-pk")
    homes = ProjectCheckouts(checkout.project)
    state = chosen["freshness"]
    fetched = _fetch_page(newest, page, state, homes)
    if page > 1 and not fetched:
        page = 1
        fetched = _fetch_page(newest, page, state, homes)
    has_next = len(fetched) > PAGE_SIZE

    listed = fetched[:PAGE_SIZE]
    root = checkout.root if checkout.pk else None
    rows = memory_rows.full_rows(listed, root)
    for row, memory in zip(rows, listed, strict=True):
        memory_rows.set_freshness_from_own_checkout(row, memory, homes)
    results = engine.SearchResults(memory_rows.group_duplicates(rows), has_next)
    if state and count > FRESHNESS_SCAN:
        results.notices.append(f"The freshness filter covers the newest {FRESHNESS_SCAN:,} memories.")
    return search_box.ResultsPage(results, page, has_next)


def _fetch_page(newest: QuerySet[Memory], page: int, state: str, homes: ProjectCheckouts) -> list[Memory]:
    """With one memory more, if there is a next page. A Paginator would count every memory to find that out."""
    start = (page - 1) * PAGE_SIZE
    end = start + PAGE_SIZE + 1
    if not state:
        return list(newest[start:end])

    def is_in_state(memory: Memory) -> bool:
        return freshness.worst_file_state(memory, homes.root_of(memory)) == state

    matching = filter(is_in_state, newest[:FRESHNESS_SCAN])
    return list(islice(matching, start, end))
