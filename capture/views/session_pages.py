"""The pages of the history: a project's sessions, one session, and one piece of evidence."""

import os
from collections import Counter, defaultdict
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_safe

from capture.models import Evidence, Session
from capture.sessions import evidence_kind, records
from memories.archives import incoming
from memories.lib.errors import NotFound
from memories.models import Checkout, Project
from memories.projects import listing
from memories.results import memory_details
from memories.search.parameters import Filters
from memories.views import pages, search_box

SESSIONS_PAGE = 30
EVIDENCE_PAGE = 100
MAX_BRANCHES = 200
NEIGHBOURS = 3
MAX_WORDS = 20  # of a search in one session
MAX_WORD_CHARS = 1000


@require_safe
@pages.project_page
def session_list(request: HttpRequest, project: Project) -> HttpResponse:
    sessions = records.project_sessions(project.pk)
    on_a_branch = sessions.exclude(branch="").order_by("branch")
    branches = list(on_a_branch.values_list("branch", flat=True).distinct())
    branch = request.GET.get("branch", "")
    if branch not in branches:
        branch = ""
    only_waiting = request.GET.get("show") == "waiting"

    search = search_box.read_search_box(request)
    listed: dict[str, Any]
    if search.is_search:
        checkout = pages.main_checkout(project)
        page = search_box.search_results_page(search, checkout, "history", SESSIONS_PAGE, Filters(branch=branch))
        listed = page.context() | {"matches": page.results.results}
    else:
        listed = _page_of_sessions(sessions, branch, only_waiting, search.page)
    return pages.render_page(
        request,
        "capture/sessions.html",
        project,
        section="sessions",
        count=sessions.count(),
        branches=branches[:MAX_BRANCHES],
        branch=branch,
        only_waiting=only_waiting,
        **search.context(),
        **listed,
    )


def _page_of_sessions(sessions: QuerySet[Session], branch: str, only_waiting: bool, number: int) -> dict[str, Any]:
    """Return the template context for one page of the sessions that the filters leave."""
    if branch:
        sessions = sessions.filter(branch=branch)
    if only_waiting:
        sessions = sessions.filter(pk__in=Evidence.objects.filter(state__in=Evidence.WAITING).values("session"))
    page = Paginator(sessions, SESSIONS_PAGE).get_page(number)
    waiting = _count_waiting(list(page))
    rows = []
    for session in page:
        row = records.session_row(session)
        extras = {"day": timezone.localdate(session.ended_at), "folder": os.path.basename(row["checkout"])}
        rows.append({**row, **extras, "waiting": waiting[session.pk]})
    folders = {row["folder"] for row in rows}
    return pages.pager_context_for(page) | {"rows": rows, "has_worktrees": len(folders) > 1}


def _count_waiting(sessions: list[Session]) -> dict[int, Counter[str]]:
    """Count each session's evidence that is pending, and that is set aside."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    waiting = Evidence.objects.filter(session__in=sessions, state__in=Evidence.WAITING)
    for session_id, state, count in waiting.values_list("session", "state").annotate(count=Count("pk")):
        counts[session_id][state] = count
    return counts


@require_safe
@pages.show_refusals
def session_detail(request: HttpRequest, id: str) -> HttpResponse:
    session = records.get_session(id)
    box = search_box.read_search_box(request)
    evidence = session.evidence.order_by("at", "pk")
    for word in box.query.split()[:MAX_WORDS]:
        evidence = evidence.filter(text__icontains=word[:MAX_WORD_CHARS])
    page = Paginator(evidence, EVIDENCE_PAGE).get_page(box.page)
    return pages.render_page(
        request,
        "capture/session.html",
        session.project,
        section="sessions",
        session=records.session_row(session),
        evidence=page,
        evidence_count=session.evidence.count(),
        waiting=_count_waiting([session])[session.pk],
        memories=records.session_memories(session)[: records.MAX_MEMORIES],
        **box.context(),
        **pages.pager_context_for(page),
    )


@require_safe
@pages.show_refusals
def evidence_detail(request: HttpRequest, id: str) -> HttpResponse:
    """Show a piece of evidence among its neighbours. An id of any other kind is redirected to its own page."""
    try:
        opened = memory_details.open_by_id(id, None)
    except NotFound:  # a coworker may quote a memory that has only just been pulled
        for checkout in Checkout.objects.filter(project__in=listing.listed_projects()).select_related("project"):
            if checkout.is_present():
                incoming.read_if_changed(checkout)
        opened = memory_details.open_by_id(id, None)
    if opened["kind"] != "evidence":
        return redirect(opened["kind"], opened["id"])
    evidence = evidence_kind.get_evidence(id)
    earlier = records.steps_before(evidence, evidence.session.evidence.all())
    before, after = records.evidence_around(evidence, NEIGHBOURS)
    return pages.render_page(
        request,
        "capture/evidence.html",
        evidence.session.project,
        section="sessions",
        evidence=evidence,
        session=records.session_row(evidence.session),
        session_page=earlier.count() // EVIDENCE_PAGE + 1,
        before=before,
        after=after,
        memories=records.session_memories(evidence.session).filter(sources__digest=evidence.digest),
    )
