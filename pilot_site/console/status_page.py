from collections import Counter
from datetime import date, timedelta

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from capture import synthesis, tasks
from memories import work
from pilot_site.console import pages
from pilot_site.status import SPEND_DAYS, report


@require_safe
def status(request: HttpRequest) -> HttpResponse:
    state = report()
    tokens = Counter[str]()
    for row in state["spend"]:
        tokens[row["day"]] += row["tokens"]
    days = [str(date.today() - timedelta(ago)) for ago in reversed(range(SPEND_DAYS))]
    bars = pages.bars([(day, tokens[day]) for day in days], state["token_ceiling"])
    project = pages.chosen_project(request)
    return pages.page(request, "status.html", project, section="status", state=state, bars=bars)


@require_POST
def retry(request: HttpRequest) -> HttpResponse:
    synthesis.hurry()
    work.soon(tasks.synthesize)
    work.soon(tasks.probe_providers, True)
    messages.info(request, "Trying again now. The outcome shows below.")
    project = pages.number(request, "project", 1 << 60)
    return redirect(reverse("status", query={"project": project} if project else None))
