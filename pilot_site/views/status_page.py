"""The Status page, and its button that retries distilling."""

from collections import Counter

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from capture import tasks
from capture.synthesis import pipeline
from memories.lib import jobs
from memories.views import pages
from pilot_site.status import health
from pilot_site.status.overview import SPEND_DAYS, build_report


@require_safe
def show_status(request: HttpRequest) -> HttpResponse:
    state = build_report()
    health.queue_due_probes()
    tokens = Counter[str]()
    for row in state["spend"]:
        tokens[row["day"]] += row["tokens"]
    days = map(str, pages.last_days(SPEND_DAYS))
    spent = [(day, tokens[day]) for day in days]
    bars = pages.chart_bars(spent, top=state["token_ceiling"])
    project = pages.chosen_project(request)
    return pages.render_page(request, "status.html", project, section="status", state=state, bars=bars)


@require_POST
def retry_synthesis(request: HttpRequest) -> HttpResponse:
    pipeline.make_all_due()
    jobs.queue_task(tasks.synthesize)
    jobs.queue_task(tasks.probe_providers, True)
    messages.info(request, "Trying again now. The outcome shows below.")
    project_id = pages.number_param(request, "project", pages.MAX_ID)
    if not project_id:
        return redirect("status")
    return redirect(reverse("status", query={"project": project_id}))
