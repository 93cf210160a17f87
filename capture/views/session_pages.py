"""The history: a project's sessions, one session, and one piece of evidence."""

from collections import Counter, defaultdict
from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from capture.models import Evidence, Session
from capture.sessions import evidence_kind, records
from memories.archives import incoming
from memories.lib.errors import NotFound
from memories.models import Checkout
from memories.results import memory_details
from memories.schemas import Opened
from memories.search.parameters import Filters
from memories.views import pages, search_box

SESSIONS_PAGE = 30
EVIDENCE_PAGE = 100
MAX_BRANCHES = 200
NEIGHBOURS = 3


@require_safe
@pages.show_refusals
def session_list(request: HttpRequest) -> HttpResponse:
    project = pages.chosen_project(request)
    if not project:
        return redirect("memories")
    everything = records.project_sessions(project.pk)
    on_a_branch = everything.exclude(branch="").order_by("branch")
    branches = list(on_a_branch.values_list("branch", flat=True).distinct())
    branch = request.GET.get("branch", "")
    if branch not in branches:
        branch = ""
    only_waiting = request.GET.get("show") == "waiting"

    asked = search_box.read_search_box(request)
    listed: dict[str, Any]
    if asked.is_search:
        checkout = pages.main_checkout(project)
        found = search_box.search_results_page(asked, checkout, "history", SESSIONS_PAGE, Filters(branch=branch))
        listed = found.context() | {"matches": found.results.results}
    else:
        listed = _listing(_narrowed(everything, branch, only_waiting), asked.page)
    return pages.render_page(
        request,
        "capture/sessions.html",
        project,
        section="sessions",
        projects=pages.project_choices(),
        count=everything.count(),
        branches=branches[:MAX_BRANCHES],
        branch=branch,
        only_waiting=only_waiting,
        **asked.context(),
        **listed,
    )


def _narrowed(chosen: QuerySet[Session], branch: str, only_waiting: bool) -> QuerySet[Session]:
    if branch:
        chosen = chosen.filter(branch=branch)
    if only_waiting:
        waiting = Evidence.objects.filter(state__in=Evidence.WAITING)
        chosen = chosen.filter(pk__in=waiting.values("session"))
    return chosen


def _listing(chosen: QuerySet[Session], page_number: int) -> dict[str, Any]:
    page = Paginator(chosen, SESSIONS_PAGE).get_page(page_number)
    waiting = _waiting(list(page))
    rows = []
    for listed in page:
        rows.append({**records.session_row(listed), "waiting": waiting[listed.pk]})
    folders = {row["checkout"] for row in rows}
    return pages.pager_context_for(page) | {"rows": rows, "has_worktrees": len(folders) > 1}


def _waiting(some: list[Session]) -> dict[int, Counter[str]]:
    """How much of each session's evidence is pending, and how much is set aside."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    waiting = Evidence.objects.filter(session__in=some, state__in=Evidence.WAITING)
    groups = waiting.values_list("session", "state").annotate(count=Count("pk"))
    for session_id, state, count in groups:
        counts[session_id][state] = count
    return counts


def _evidence_in_order(session: Session) -> QuerySet[Evidence]:
    return session.evidence.order_by("at", "pk")


@require_safe
@pages.show_refusals
def session_detail(request: HttpRequest, id: str) -> HttpResponse:
    found = records.get_session(id)
    page = Paginator(_evidence_in_order(found), EVIDENCE_PAGE).get_page(pages.page_number(request))
    return pages.render_page(
        request,
        "capture/session.html",
        found.project,
        section="sessions",
        session=records.session_row(found),
        evidence=page,
        waiting=_waiting([found])[found.pk],
        memories=records.session_memories(found)[: records.MAX_MEMORIES],
        **pages.pager_context_for(page),
    )


@require_safe
@pages.show_refusals
def evidence_detail(request: HttpRequest, id: str) -> HttpResponse:
    """An id of any other kind is redirected to its own page."""
    opened = _open(id)
    if opened["kind"] != "evidence":
        return redirect(opened["kind"], opened["id"])
    found = evidence_kind.get_evidence(id)
    before, after = records.evidence_around(found, NEIGHBOURS)
    return pages.render_page(
        request,
        "capture/evidence.html",
        found.session.project,
        section="sessions",
        evidence=found,
        session=records.session_row(found.session),
        session_page=_page_in_session(found),
        before=before,
        after=after,
        memories=records.session_memories(found.session).filter(sources__digest=found.digest),
    )


def _open(id: str) -> Opened:
    try:
        return memory_details.open_by_id(id, None)
    except NotFound:  # a coworker may quote one that has only just been pulled
        for checkout in Checkout.objects.select_related("project"):
            if checkout.is_present():
                incoming.read_if_changed(checkout)
        return memory_details.open_by_id(id, None)


def _page_in_session(piece: Evidence) -> int:
    is_earlier = Q(at__lt=piece.at) | Q(at=piece.at, pk__lt=piece.pk)
    earlier_count = piece.session.evidence.filter(is_earlier).count()
    return earlier_count // EVIDENCE_PAGE + 1
