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
from memories.views import pages

PAGE = 60


@dataclass(frozen=True)
class RecalledItem:
    """A memory, concept, session or piece of evidence that was given back."""

    id: str
    kind: str = ""
    title: str = ""  # empty for a concept, and for what is no longer kept


@dataclass
class Occasion:
    """One hint or answer, with all that it gave."""

    at: datetime
    kind: str
    things: list[RecalledItem] = field(default_factory=list)


@require_safe
@pages.show_refusals
def recall_list(request: HttpRequest) -> HttpResponse:
    project = pages.chosen_project(request)
    if not project:
        return redirect("memories")
    recalls.store_logged_entries()
    given = recalls.given_this_week(project).order_by("-at", "pk")
    only_errors = request.GET.get("kind") == Recall.Kind.ERROR
    if only_errors:
        given = given.filter(kind=Recall.Kind.ERROR)
    page = Paginator(given, PAGE).get_page(pages.page_number(request))
    return pages.render_page(
        request,
        "capture/recalls.html",
        project,
        section="memories",
        only_errors=only_errors,
        occasions=_occasions(list(page)),
        **pages.pager_context_for(page),
    )


def _occasions(rows: list[Recall]) -> list[Occasion]:
    things = _things([row.name for row in rows])
    by_receipt: dict[str, Occasion] = {}
    for row in rows:
        if row.receipt not in by_receipt:
            by_receipt[row.receipt] = Occasion(row.at, row.get_kind_display())
        thing = things.get(row.name) or RecalledItem(row.name)
        by_receipt[row.receipt].things.append(thing)
    return list(by_receipt.values())


def _things(names: list[str]) -> dict[str, RecalledItem]:
    things = []
    for memory in Memory.objects.filter(pk__in=_numbers(names, prefix="")):
        things.append(RecalledItem(str(memory.pk), memory.type, memory.title))
    for evidence in Evidence.objects.filter(pk__in=_numbers(names, prefix="e")):
        things.append(RecalledItem(str(evidence), evidence.kind, evidence.text))
    for session in Session.objects.filter(pk__in=_numbers(names, prefix="s")):
        things.append(RecalledItem(session.label, "session", session.goal))
    return {thing.id: thing for thing in things}


def _numbers(names: list[str], prefix: str) -> list[int]:
    """The numbers in those ids that are this prefix and a number, such as e12."""
    numbers = []
    for name in names:
        digits = name.removeprefix(prefix)
        if name.startswith(prefix) and digits.isdecimal():
            numbers.append(int(digits))
    return numbers
