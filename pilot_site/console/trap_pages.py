"""The errors that keep coming up in a project."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from capture import context
from capture.models import Trap
from capture.traps import cures, lessons, listing
from memories.errors import NotFound
from memories.models import Memory
from pilot_site.console import pages

PAGE = 20
MAX_TRAPS = 2000
CHART_BARS = 30
CURE_BYTES = 500
LINKED_SESSIONS = 8


@dataclass(frozen=True)
class Card:
    trap: Trap
    is_alive: bool
    cure: str
    sessions: list[tuple[str, datetime]]  # the latest, each with when it last met the error
    first_day: date
    bars: list[dict[str, Any]]
    memory: Memory | None


@require_safe
@pages.explaining
def traps(request: HttpRequest) -> HttpResponse:
    if not (project := pages.chosen_project(request)):
        return redirect("memories")
    shows_dismissed = request.GET.get("show") == "dismissed"
    recurring = listing.recurring(project)
    alive = set(listing.alive(project).values_list("pk", flat=True))
    chosen = sorted(recurring.filter(is_dismissed=shows_dismissed)[:MAX_TRAPS], key=lambda trap: trap.pk not in alive)
    page = Paginator(list(listing.distinct(chosen)), PAGE).get_page(request.GET.get("page"))
    return pages.page(
        request,
        "traps.html",
        project,
        section="traps",
        projects=pages.choices(),
        count=page.paginator.count,
        cards=[card for trap in page if (card := _card(trap, trap.pk in alive))],
        shows_dismissed=shows_dismissed,
        has_dismissed=recurring.filter(is_dismissed=True).exists(),
        previous=page.number - 1,
        next=page.number + 1 if page.has_next() else 0,
    )


def _card(trap: Trap, is_alive: bool) -> Card | None:
    """None if its evidence has only just gone."""
    if not (met := list(trap.occasions().values_list("session").annotate(last=Max("at")).order_by("last"))):
        return None
    days = [at.astimezone().date() for _, at in met]
    days_per_bar = max((date.today() - days[0]).days, 0) // CHART_BARS + 1
    counts = Counter(max((date.today() - day).days, 0) // days_per_bar for day in days)
    values = [(str(date.today() - timedelta(ago * days_per_bar)), counts[ago]) for ago in reversed(range(CHART_BARS))]
    return Card(
        trap=trap,
        is_alive=is_alive,
        cure=cures.describe(trap, CURE_BYTES) if trap.cure else "",
        sessions=[(f"s{pk}", at) for pk, at in met[-LINKED_SESSIONS:]],
        first_day=date.today() - timedelta(CHART_BARS * days_per_bar - 1),
        bars=pages.bars(values, max(counts.values())),
        memory=lessons.of_trap(trap),
    )


@require_POST
@pages.explaining
def dismiss(request: HttpRequest, id: int) -> HttpResponse:
    if not (trap := Trap.objects.filter(pk=id).first()):
        raise NotFound("That trap is not known.")
    is_dismissed = request.POST.get("action") != "restore"
    listing.dismiss(trap, is_dismissed)
    context.save_openings()
    messages.info(request, "Dismissed. Agents will not hear of it again." if is_dismissed else "It is back.")
    return redirect(f"{reverse('traps')}?project={trap.project_id}")
