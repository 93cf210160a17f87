"""What Pilot gave back to a project's agents this week."""

from dataclasses import dataclass, field
from datetime import datetime

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from capture.models import Evidence, Session
from memories import recalls
from memories.models import Memory, Recall
from pilot_site.console import pages

PAGE = 60


@dataclass(frozen=True)
class Thing:
    id: str
    kind: str = ""
    title: str = ""  # empty for a concept, and for what is no longer kept


@dataclass
class Occasion:
    at: datetime
    kind: str
    things: list[Thing] = field(default_factory=list)


@require_safe
@pages.explaining
def recall_list(request: HttpRequest) -> HttpResponse:
    if not (project := pages.chosen_project(request)):
        return redirect("memories")
    recalls.take()
    given = recalls.given_this_week(project).order_by("-at", "pk")
    only_errors = request.GET.get("kind") == Recall.Kind.ERROR
    if only_errors:
        given = given.filter(kind=Recall.Kind.ERROR)
    page = Paginator(given, PAGE).get_page(request.GET.get("page"))
    return pages.page(
        request,
        "recalls.html",
        project,
        section="memories",
        only_errors=only_errors,
        occasions=_occasions(list(page)),
        previous=page.number - 1,
        next=page.number + 1 if page.has_next() else 0,
    )


def _occasions(rows: list[Recall]) -> list[Occasion]:
    things = _things([row.name for row in rows])
    by_receipt: dict[str, Occasion] = {}
    for row in rows:
        occasion = by_receipt.setdefault(row.receipt, Occasion(row.at, row.get_kind_display()))
        occasion.things.append(things.get(row.name, Thing(row.name)))
    return list(by_receipt.values())


def _things(names: list[str]) -> dict[str, Thing]:
    memories = Memory.objects.filter(pk__in=_numbers(names, ""))
    evidence = Evidence.objects.filter(pk__in=_numbers(names, "e"))
    sessions = Session.objects.filter(pk__in=_numbers(names, "s"))
    things = [
        *(Thing(str(memory.pk), memory.type, memory.title) for memory in memories),
        *(Thing(str(piece), piece.kind, piece.text) for piece in evidence),
        *(Thing(session.label, "session", session.goal) for session in sessions),
    ]
    return {thing.id: thing for thing in things}


def _numbers(names: list[str], prefix: str) -> list[int]:
    rests = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
    return [int(rest) for rest in rests if rest.isdecimal()]
