"""Whether corrections and retractions hold in every checkout, or only in those that have their work."""

from django.db import transaction
from django.db.models import QuerySet

from memories import statuses
from memories.models import Change, Memory, Replacement, Retraction


def bind_corrections(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Let these lines hold in every checkout."""
    replacements = Replacement.objects.filter(is_binding=False, memory__in=memories)
    retractions = retractions.filter(is_binding=False)
    targets = _target_uids(replacements, retractions)
    if not targets:
        return
    with transaction.atomic():
        replacements.update(is_binding=True)
        retractions.update(is_binding=True)
        statuses.update_statuses(project_id, targets)


def unbind_corrections(project_id: int, memories: QuerySet[Memory], retractions: QuerySet[Retraction]) -> None:
    """Let these lines of one work hold only in the checkouts that have it."""
    replacements = Replacement.objects.filter(memory__in=memories.filter(personal=False))
    replacements = replacements.exclude(target__in=memories.values("uid"))
    targets = _target_uids(replacements, retractions)
    with transaction.atomic():
        replacements.update(is_binding=False)
        retractions.update(is_binding=False)
        Change.record_memories(project_id, memories)
        statuses.update_statuses(project_id, targets)


def _target_uids(replacements: QuerySet[Replacement], retractions: QuerySet[Retraction]) -> set[str]:
    replaced = replacements.values_list("target", flat=True)
    retracted = retractions.values_list("target", flat=True)
    return {*replaced, *retracted}
