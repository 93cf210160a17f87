"""The parts of the home page that take a pass over the whole project."""

from datetime import date, datetime, time, timedelta
from itertools import pairwise
from typing import Any

from django.db.models import Count, Q
from huey.contrib.djhuey import db_task

from memories import work
from memories.models import Change, Memory, Project
from pilot_site.console import pages

FACETS = ("type", "author", "agent")
CHART_DAYS = 30
MAX_CHOICES = 200
LARGE = 5000  # beyond this many memories, a page shows the last summary while the next is made

_latest: dict[str, dict[str, Any]] = {}


def of(project: Project) -> dict[str, Any]:
    last = _latest.get(project.uid)
    if last and last["as_of"] == (project.exported_at, date.today()):
        if last["change"] == Change.latest(project.pk):
            return last
        if last["count"] > LARGE and work.serving.is_set():
            work.soon(refresh, project.pk)
            return last
    return _make(project)


@db_task()
def refresh(project_id: int) -> None:
    _make(Project.objects.get(pk=project_id))


def _make(project: Project) -> dict[str, Any]:
    change, today = Change.latest(project.pk), date.today()
    active = Memory.objects.filter(project=project, status=Memory.Status.ACTIVE)
    groups = list(active.values_list(*FACETS).annotate(count=Count("pk")))
    starts = [datetime.combine(today + timedelta(days), time.min).astimezone() for days in range(1 - CHART_DAYS, 2)]
    counts = {
        str(start.date()): Count("pk", filter=Q(created_at__gte=start, created_at__lt=end))
        for start, end in pairwise(starts)
    }
    per_day = active.filter(created_at__gte=starts[0]).aggregate(**counts)
    options = {name: sorted({group[place] for group in groups} - {""}) for place, name in enumerate(FACETS)}
    summary = _latest[project.uid] = {
        "as_of": (project.exported_at, today),
        "change": change,
        "count": sum(group[-1] for group in groups),
        "options": {name: values[:MAX_CHOICES] for name, values in options.items()},
        "recent": sum(per_day.values()),
        "bars": pages.bars(list(per_day.items()), max(per_day.values())),
    }
    return summary
