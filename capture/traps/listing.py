"""A project's traps as people and agents are shown them. One error can take several lines, and is listed once."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Length

from capture import sessions
from capture.models import Trap
from memories.models import Project

MIN_SESSIONS = 2
LIFETIME = timedelta(days=90)  # without being met, while the project was worked on


def recurring(project: Project) -> QuerySet[Trap]:
    """Of the lines of one error, the one with most to say comes first."""
    traps = Trap.objects.filter(project=project, sessions__gte=MIN_SESSIONS)
    return traps.order_by("-sessions", "-met_at", Length("anchors").desc(), "pk")


def alive(project: Project) -> QuerySet[Trap]:
    traps = recurring(project).filter(is_dismissed=False, is_faded=False)
    latest = sessions.of_project(project.pk).values_list("ended_at", flat=True).first()
    return traps.filter(met_at__gt=latest - LIFETIME) if latest else traps.none()


def distinct(traps: list[Trap]) -> Iterator[Trap]:
    """Without those that were last met in the same output as one before them."""
    occasions = set()
    for trap in traps:
        if trap.evidence_id not in occasions:
            occasions.add(trap.evidence_id)
            yield trap


def dismiss(trap: Trap, is_dismissed: bool = True) -> None:
    """With the other lines of the same error: those that are never met without this one."""
    occasions = set(trap.occasions().values_list("evidence_id", flat=True))
    beside = Trap.objects.filter(project=trap.project_id, evidence_id__in=sorted(occasions)[-500:])
    same = [one.pk for one in beside if set(one.occasions().values_list("evidence_id", flat=True)) <= occasions]
    Trap.objects.filter(pk__in=[trap.pk, *same]).update(is_dismissed=is_dismissed)
