"""The history: a project's sessions, one session, and one piece of evidence."""

from collections import Counter, defaultdict

from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from capture import evidence_kind, sessions
from capture.models import Evidence, Session
from memories import recall
from memories.errors import NotFound
from memories.models import Checkout
from memories.search import find
from memories.search.ranking import Filters
from memories.sharing import incoming
from pilot_site.console import pages, searching

SESSIONS_PAGE = 30
EVIDENCE_PAGE = 100
MAX_BRANCHES = 200
NEIGHBOURS = 3


@require_safe
@pages.explaining
def session_list(request: HttpRequest) -> HttpResponse:
    if not (project := pages.chosen_project(request)):
        return redirect("memories")
    everything = sessions.of_project(project.pk)
    branches = list(everything.exclude(branch="").order_by("branch").values_list("branch", flat=True).distinct())
    branch = request.GET.get("branch", "") if request.GET.get("branch") in branches else ""
    asked = searching.box(request)
    only_waiting = request.GET.get("show") == "waiting"
    start = (asked.page - 1) * SESSIONS_PAGE

    rows = []
    if asked.query or asked.is_across_projects:
        found = searching.search(asked, pages.checkout_of(project), "history", SESSIONS_PAGE, Filters(branch=branch))
    else:
        chosen = everything.filter(branch=branch) if branch else everything
        if only_waiting:
            chosen = chosen.filter(pk__in=Evidence.objects.filter(state__in=Evidence.WAITING).values("session"))
        some = list(chosen[start : start + SESSIONS_PAGE + 1])
        counts = _waiting(some)
        rows = [{**sessions.row(one), "waiting": counts[one.pk]} for one in some[:SESSIONS_PAGE]]
        found = searching.Found(find.Results(), asked.page, has_next=len(some) > SESSIONS_PAGE)
    return pages.page(
        request,
        "sessions.html",
        project,
        section="sessions",
        projects=pages.choices(),
        count=everything.count(),
        branches=branches[:MAX_BRANCHES],
        branch=branch,
        only_waiting=only_waiting,
        matches=found.results.results,
        rows=rows,
        has_worktrees=len({row["checkout"] for row in rows}) > 1,
        **asked.context(),
        **found.context(),
    )


def _waiting(some: list[Session]) -> dict[int, Counter[str]]:
    """How much of each session's evidence is pending, and how much is set aside."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    waiting = Evidence.objects.filter(session__in=some, state__in=Evidence.WAITING)
    for session_id, state, count in waiting.values_list("session", "state").annotate(count=Count("pk")):
        counts[session_id][state] = count
    return counts


def _story(session: Session) -> QuerySet[Evidence]:
    return session.evidence.order_by("at", "pk")


@require_safe
@pages.explaining
def session(request: HttpRequest, id: str) -> HttpResponse:
    found = sessions.get(id)
    page = Paginator(_story(found), EVIDENCE_PAGE).get_page(request.GET.get("page"))
    return pages.page(
        request,
        "session.html",
        found.project,
        section="sessions",
        session=sessions.row(found),
        evidence=page,
        waiting=_waiting([found])[found.pk],
        memories=sessions.memories(found)[: sessions.MAX_MEMORIES],
        previous=page.number - 1,
        next=page.number + 1 if page.has_next() else 0,
    )


@require_safe
@pages.explaining
def evidence(request: HttpRequest, id: str) -> HttpResponse:
    """Any other id leads on to its own page."""
    try:
        opened = recall.open_by_id(id, None)
    except NotFound:  # a coworker may quote one that has only just been pulled
        for checkout in filter(Checkout.is_present, Checkout.objects.select_related("project")):
            incoming.keep_up(checkout)
        opened = recall.open_by_id(id, None)
    if opened["kind"] != "evidence":
        return redirect(opened["kind"], opened["id"])
    found = evidence_kind.get(id)
    before, after = sessions.neighbours(found, NEIGHBOURS)
    place = _story(found.session).filter(Q(at__lt=found.at) | Q(at=found.at, pk__lt=found.pk)).count()
    return pages.page(
        request,
        "evidence.html",
        found.session.project,
        section="sessions",
        evidence=found,
        session=sessions.row(found.session),
        session_page=place // EVIDENCE_PAGE + 1,
        before=before,
        after=after,
        memories=sessions.memories(found.session).filter(sources__digest=found.digest),
    )
