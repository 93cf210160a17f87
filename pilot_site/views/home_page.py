"""The home page."""

import os
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any, NamedTuple, TypedDict

from django.core.cache import cache
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_safe
from huey.contrib.djhuey import db_task

from capture.connections import checks
from capture.hints import start_hint
from capture.models import Transcript
from capture.sessions import records
from capture.synthesis import pipeline
from memories import recalls
from memories.archives import incoming
from memories.git import repos
from memories.index import embedding, vectors
from memories.lib import jobs
from memories.models import Change, Checkout, Memory, Project, Recall
from memories.projects import freshness
from memories.projects.related_checkouts import ProjectCheckouts
from memories.results import memory_rows
from memories.schemas import AnyRow
from memories.search import engine
from memories.search.parameters import Filters
from memories.sharing import controls
from memories.text.strings import plural
from memories.views import pages, search_box

# JOINED: The parts of the home page that take a pass over the whole project, and are therefore cached.

FACETS = ("type", "author", "agent")
CHART_DAYS = 30
MAX_CHOICES = 200
LARGE_PROJECT_MEMORIES = 5000  # beyond this many memories, a page shows the last summary while the next is made


class Summary(TypedDict):
    as_of: tuple[datetime | None, date]  # the project's last export, and the day
    change: int  # the latest that it covers
    count: int
    options: dict[str, list[str]]  # the values that each facet has
    recent: int
    bars: list[pages.Bar]


def project_summary(project: Project) -> Summary:
    last = _cached_summary(project)
    if last is None or last["as_of"] != _as_of(project):
        return _build_summary(project)
    if last["change"] == Change.latest(project.pk):
        return last
    if last["count"] <= LARGE_PROJECT_MEMORIES:
        return _build_summary(project)
    jobs.queue_or_run(refresh_summary, project.pk)
    return _cached_summary(project) or last


@db_task()
def refresh_summary(project_id: int) -> None:
    project = Project.objects.filter(pk=project_id).first()
    if project:
        _build_summary(project)


def _cache_key(project: Project) -> str:
    return f"summary:{project.uid}"


def _cached_summary(project: Project) -> Summary | None:
    summary: Summary | None = cache.get(_cache_key(project))
    return summary


def _as_of(project: Project) -> tuple[datetime | None, date]:
    return project.exported_at, date.today()


def _build_summary(project: Project) -> Summary:
    # These come first, so that a change during the pass makes the summary out of date.
    change = Change.latest(project.pk)
    as_of = _as_of(project)

    active = Memory.objects.filter(project=project, status=Memory.Status.ACTIVE)
    groups = list(active.values(*FACETS).annotate(count=Count("pk")))
    options = {}
    for facet in FACETS:
        values = {group[facet] for group in groups}
        values.discard("")
        options[facet] = sorted(values)[:MAX_CHOICES]
    per_day = _count_per_day(active)

    summary = Summary(
        as_of=as_of,
        change=change,
        count=sum(group["count"] for group in groups),
        options=options,
        recent=sum(per_day.values()),
        bars=pages.chart_bars(list(per_day.items()), top=max(per_day.values())),
    )
    cache.set(_cache_key(project), summary, timeout=None)
    return summary


def _count_per_day(memories: QuerySet[Memory]) -> dict[str, int]:
    days = pages.last_days(CHART_DAYS)
    counts = {}
    for day in days:
        on_that_day = Q(created_at__gte=_start_of(day), created_at__lt=_start_of(day + timedelta(days=1)))
        counts[str(day)] = Count("pk", filter=on_that_day)
    recent = memories.filter(created_at__gte=_start_of(days[0]))
    return recent.aggregate(**counts)


def _start_of(day: date) -> datetime:
    """In this machine's time zone."""
    return datetime.combine(day, time.min).astimezone()


# JOINED: What Pilot did for a project in the last seven days, and what it is still doing. Each figure is a count of
# JOINED: rows.


@dataclass(frozen=True)
class WeekTotals:
    sessions: int
    lessons: int
    given: int
    errors: int  # those of `given` that came at a known error

    @property
    def is_empty(self) -> bool:
        return not (self.sessions or self.lessons or self.given)


def week_totals(project: Project) -> WeekTotals:
    began = timezone.now() - recalls.WEEK
    given = recalls.given_this_week(project).aggregate(
        given=Count("receipt", distinct=True),
        errors=Count("receipt", distinct=True, filter=Q(kind=Recall.Kind.ERROR)),
    )
    new_sessions = records.project_sessions(project.pk).filter(ended_at__gt=began)
    new_memories = Memory.objects.filter(project=project, status=Memory.Status.ACTIVE, created_at__gt=began)
    return WeekTotals(
        sessions=new_sessions.count(),
        lessons=new_memories.count(),
        given=given["given"],
        errors=given["errors"],
    )


def pending_work(project: Project) -> list[str]:
    """Work that is not done yet."""
    phrases = []
    pending = pipeline.pending_evidence().filter(session__project=project).count()
    if pending:
        phrases.append(f"{plural(pending, 'piece')} of evidence to distil")
    importing = Transcript.objects.filter(importing=True, session__project=project).count()
    if importing:
        phrases.append(f"{plural(importing, 'imported transcript')} to distil")
    if embedding.is_model_ready():
        done, total = vectors.vector_counts()
        if done < total:
            phrases.append(f"{plural(total - done, 'vector')} to build, for search by meaning")
    return phrases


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
    summary = project_summary(project)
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
        week=week_totals(project),
        progress=pending_work(project),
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


def _pickers(request: HttpRequest, summary: Summary) -> list[Picker]:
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
    facets = {name: chosen[name] for name in FACETS if chosen[name]}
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
