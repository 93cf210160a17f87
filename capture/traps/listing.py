"""A project's traps as people and agents are shown them. One error can take several lines, and is listed once."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Length

from capture.models import Trap
from capture.sessions import records
from memories.models import Project

MIN_SESSIONS = 2
LIFETIME = timedelta(days=90)  # without being met, while the project was worked on
COMPARED_OCCASIONS = 500  # the latest, in which the other lines of a dismissed error are looked for


def recurring_traps(project: Project) -> QuerySet[Trap]:
    """The most frequent first. Of the lines of one error, the most detailed comes first."""
    traps = Trap.objects.filter(project=project, sessions__gte=MIN_SESSIONS)
    return traps.order_by("-sessions", "-met_at", Length("anchors").desc(), "pk")


def active_traps(project: Project) -> QuerySet[Trap]:
    """Those that are not dismissed, faded or too old."""
    traps = recurring_traps(project).filter(is_dismissed=False, is_faded=False)
    last_worked_at = records.project_sessions(project.pk).values_list("ended_at", flat=True).first()
    if not last_worked_at:
        return traps.none()
    return traps.filter(met_at__gt=last_worked_at - LIFETIME)


def distinct_traps(traps: list[Trap]) -> Iterator[Trap]:
    """Without those that were last met in the same output as one before them."""
    occasions = set()
    for trap in traps:
        if trap.evidence_id not in occasions:
            occasions.add(trap.evidence_id)
            yield trap


def dismiss_trap(trap: Trap, is_dismissed: bool = True) -> None:
    """With the other lines of the same error: those that are never met without this one."""
    occasions = _evidence_ids(trap)
    latest = sorted(occasions)[-COMPARED_OCCASIONS:]
    pks = [trap.pk]
    for other in Trap.objects.filter(project=trap.project_id, evidence_id__in=latest):
        if _evidence_ids(other) <= occasions:
            pks.append(other.pk)
    Trap.objects.filter(pk__in=pks).update(is_dismissed=is_dismissed)


def _evidence_ids(trap: Trap) -> set[int]:
    return set(trap.occasions().values_list("evidence_id", flat=True))
