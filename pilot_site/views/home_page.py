"""The home page: a project's memories with search and filters, and what Pilot did for it this week."""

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
from memories.results.rules import standing_rules
from memories.schemas import AnyRow
from memories.search import engine
from memories.search.parameters import Filters
from memories.sharing import controls
from memories.text.strings import plural
from memories.views import pages, search_box

PAGE_SIZE = 40
SHOWN_RULES = 3
FRESHNESS_SCAN = 2000  # freshness is not stored, so its filter looks at this many of the newest memories
FACETS = ("type", "author", "agent")
CHART_DAYS = 30
MAX_CHOICES = 200  # for each filter
LARGE_PROJECT_MEMORIES = 5000  # beyond this many memories, a page shows the last summary while the next is made


class Picker(NamedTuple):
    """One of the filters above the list."""

    name: str
    options: list[str]
    chosen: str  # empty if the filter is off


class Summary(TypedDict):
    """The figures that take a pass over all of a project's memories, and are therefore cached."""

    as_of: tuple[datetime | None, date]  # when the project's shared lines were last written, and today
    change: int  # the id of the latest change that it covers
    count: int
    options: dict[str, list[str]]  # the values that each facet has
    recent: int  # how many memories the chart covers
    bars: list[pages.Bar]


@dataclass(frozen=True)
class WeekTotals:
    sessions: int
    memories: int
    given: int  # how many times something was recalled for an agent
    errors: int  # those of `given` that came at a known error

    @property
    def is_empty(self) -> bool:
        return not (self.sessions or self.memories or self.given)


@require_safe
@pages.show_refusals
def memory_list(request: HttpRequest) -> HttpResponse:
    project = pages.chosen_project(request)
    if not project:
        connected = list(filter(checks.is_connected, checks.AGENT_NAMES))
        return pages.render_page(request, "welcome.html", None, section="memories", connected=connected)

    checkout = pages.main_checkout(project)
    archive_notices = [incoming.read_if_changed(present) for present in project.present_checkouts()]
    summary = _project_summary(project)
    pickers = _pickers(request, summary)
    chosen = {picker.name: picker.chosen for picker in pickers}
    box = search_box.read_search_box(request)
    if box.is_search:
        filters = Filters(type=chosen["type"], exact_author=chosen["author"], agent=chosen["agent"])
        listing = search_box.search_results_page(box, checkout, "memories", PAGE_SIZE, filters, chosen["freshness"])
    else:
        listing = _newest_memories(checkout, chosen, box.page, summary["count"])
    notices = [max(archive_notices, default=""), *listing.results.notices]  # one checkout's notice is enough
    listing.results.notices = list(dict.fromkeys(filter(None, notices)))
    rows = _rows_for_template(listing.results.results, by_day=not box.query)

    return pages.render_page(
        request,
        "home.html",
        project,
        section="memories",
        projects=pages.project_choices(),
        summary=summary,
        week=_week_totals(project),
        progress=_pending_work(project),
        rules=standing_rules(project)[:SHOWN_RULES],
        traps=start_hint.top_traps(project),
        filters=pickers,
        is_filtered=any(chosen.values()),
        rows=rows,
        sharing=controls.sharing_state(checkout),
        can_share=bool(repos.repository_at(checkout.root)),
        **box.context(),
        **listing.context(),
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


def _newest_memories(checkout: Checkout, chosen: dict[str, str], page: int, count: int) -> search_box.ResultsPage:
    """Return a page of the newest memories. It reads the database, since the index stops at its largest offset."""
    facets = {name: chosen[name] for name in FACETS if chosen[name]}
    newest = memory_rows.current_memories(checkout).filter(**facets).order_by("-created_at", "-pk")
    checkouts = ProjectCheckouts(checkout.project)
    state = chosen["freshness"]
    fetched = _fetch_page(newest, page, state, checkouts)
    if page > 1 and not fetched:
        page = 1
        fetched = _fetch_page(newest, page, state, checkouts)
    has_next = len(fetched) > PAGE_SIZE

    listed = fetched[:PAGE_SIZE]
    root = checkout.root if checkout.pk else None
    rows = memory_rows.full_rows(listed, root)
    for row, memory in zip(rows, listed, strict=True):
        memory_rows.set_freshness_from_own_checkout(row, memory, checkouts)
    results = engine.SearchResults(memory_rows.group_duplicates(rows), has_next)
    if state and count > FRESHNESS_SCAN:
        results.notices.append(f"The freshness filter covers the newest {FRESHNESS_SCAN:,} memories.")
    return search_box.ResultsPage(results, page, has_next)


def _fetch_page(newest: QuerySet[Memory], page: int, state: str, checkouts: ProjectCheckouts) -> list[Memory]:
    """Return a page of memories, plus one if there is a next page. A Paginator would count them all to find out."""
    start = (page - 1) * PAGE_SIZE
    end = start + PAGE_SIZE + 1
    if not state:
        return list(newest[start:end])

    def is_in_state(memory: Memory) -> bool:
        return freshness.worst_file_state(memory, checkouts.root_for(memory)) == state

    matching = filter(is_in_state, newest[:FRESHNESS_SCAN])
    return list(islice(matching, start, end))


def _rows_for_template(rows: list[AnyRow], by_day: bool) -> list[dict[str, Any]]:
    """Add to each row its local time, its day's heading, the folder that it was compared with, and its recalls."""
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


def _project_summary(project: Project) -> Summary:
    """Return the cached summary, rebuilt if it is out of date. A large project's is rebuilt in the background."""
    last: Summary | None = cache.get(_cache_key(project))
    if last is None or last["as_of"] != (project.exported_at, date.today()):
        return _build_summary(project)
    if last["change"] == Change.latest(project.pk):
        return last
    if last["count"] <= LARGE_PROJECT_MEMORIES:
        return _build_summary(project)
    jobs.queue_or_run(refresh_summary, project.pk)
    newest: Summary = cache.get(_cache_key(project), last)
    return newest


@db_task()
def refresh_summary(project_id: int) -> None:
    project = Project.objects.filter(pk=project_id).first()
    if project:
        _build_summary(project)


def _cache_key(project: Project) -> str:
    return f"summary:{project.uid}"


def _build_summary(project: Project) -> Summary:
    # These come first, so that a change during the pass makes the summary out of date.
    change = Change.latest(project.pk)
    as_of = (project.exported_at, date.today())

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
    """Return the day's midnight in this machine's time zone."""
    return datetime.combine(day, time.min).astimezone()


def _week_totals(project: Project) -> WeekTotals:
    began = timezone.now() - recalls.WEEK
    # The rows of one recall share a `receipt`, which is the id of its entry in the recall log.
    given = recalls.given_this_week(project).aggregate(
        given=Count("receipt", distinct=True),
        errors=Count("receipt", distinct=True, filter=Q(kind=Recall.Kind.ERROR)),
    )
    new_sessions = records.project_sessions(project.pk).filter(ended_at__gt=began)
    new_memories = Memory.objects.filter(project=project, status=Memory.Status.ACTIVE, created_at__gt=began)
    return WeekTotals(
        sessions=new_sessions.count(),
        memories=new_memories.count(),
        given=given["given"],
        errors=given["errors"],
    )


def _pending_work(project: Project) -> list[str]:
    """Return a phrase for each kind of background work that is not done yet."""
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
