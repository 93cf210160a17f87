"""Making one project of two. Whatever points to the one that goes is moved, so only what both have needs code."""

import logging
from collections.abc import Collection, Iterator
from itertools import chain
from typing import TypeVar

from django.db import transaction
from django.db.models import Exists, ManyToOneRel, OuterRef, QuerySet
from django.dispatch import Signal

from memories import recalls, statuses, work
from memories.models import (
    Alias,
    Change,
    FormerId,
    Memory,
    Origin,
    Project,
    Replacement,
    Retraction,
    Source,
    new_uid,
)

L = TypeVar("L", Memory, Retraction)
MARKS = ("settled", "personal", "everywhere")  # what either row has, the one that stays gets
DECIDING_FIELDS = ("project", "uid", "origin", "purged", "held", *MARKS)

logger = logging.getLogger(__name__)
# Both are sent inside the transaction.
settling = Signal()  # with kept and gone: settle what both have, since the rest is about to be moved
joined = Signal()  # with project


def join(kept: Project, gone: Project) -> None:
    """All or nothing. `gone` is deleted, and its uid lives on as an alias, for backups and erasures."""
    recalls.take()  # receipts name their project
    with transaction.atomic():
        if Project.objects.filter(pk__in=[kept.pk, gone.pk]).count() < 2:  # another process was first
            return
        kept.refresh_from_db()
        gone.refresh_from_db()
        _join_switches(kept, gone)
        _drop_doubles(Memory.objects.filter(project=gone), Retraction.objects.filter(project=gone), kept)
        same_alias = Alias.objects.filter(project=kept, kind=OuterRef("kind"), value=OuterRef("value"))
        gone.aliases.filter(Exists(same_alias)).delete()
        settling.send(Project, kept=kept, gone=gone)
        _move_everything(gone, kept)
        Alias.objects.get_or_create(project=kept, kind=Alias.Kind.BACKUP, value=gone.uid)
        Project.objects.filter(pk=gone.pk).delete()
        _update_statuses(kept)
        joined.send(Project, project=kept)
    logger.info("Joined project %s to project %s", gone.pk, kept.pk)


def move(memories: Collection[int], source: Project, target: Project) -> None:
    """Some of a project's memories, with the lines that correct or retract them."""
    with transaction.atomic():
        source.refresh_from_db()
        for pks in work.batched(memories):
            uids = list(Memory.objects.filter(pk__in=pks, project=source).values_list("uid", flat=True))
            versions = statuses.reachable(statuses.successors(source.pk, uids), uids)
            moving = Memory.objects.filter(project=source, uid__in=versions)
            retractions = Retraction.objects.filter(project=source, target__in=versions)
            _drop_doubles(moving, retractions, target)
            Change.record(target.pk, "memory", moving.values_list("pk", flat=True))
            moving.update(project=target)
            retractions.update(project=target)
            statuses.update(target.pk, versions)
        # `Change` cannot tell an index that a row has left for another project. Under a new uid it is built anew.
        Alias.objects.get_or_create(project=source, kind=Alias.Kind.BACKUP, value=source.uid)
        source.uid = new_uid()
        source.save(update_fields=["uid"])


def _join_switches(kept: Project, gone: Project) -> None:
    """Sharing goes on if either shared. What was stored with the switch off then goes only on request."""
    if kept.sharing != gone.sharing:
        unshared = gone if kept.sharing else kept
        for model in (Memory, Retraction):
            model.objects.filter(project=unshared, held=False, settled=False).update(withheld=True)
    kept.sharing |= gone.sharing
    kept.invited |= gone.invited
    kept.exported_at = max(filter(None, [kept.exported_at, gone.exported_at]), default=None)
    kept.save(update_fields=["sharing", "invited", "exported_at"])


def _drop_doubles(memories: QuerySet[Memory], retractions: QuerySet[Retraction], target: Project) -> None:
    """Leave one row for each uid that the target has too."""
    for pairs in _pairs(memories.only(*DECIDING_FIELDS), Memory.objects.filter(project=target).only(*DECIDING_FIELDS)):
        _fold_memories(pairs)
    for retraction, double in chain.from_iterable(_pairs(retractions, Retraction.objects.filter(project=target))):
        retraction.settled |= double.settled
        retraction.is_binding |= double.is_binding
        retraction.erase |= double.erase
        retraction.save(update_fields=["settled", "is_binding", "erase"])
        double.delete()


def _pairs(lines: QuerySet[L], others: QuerySet[L]) -> Iterator[list[tuple[L, L]]]:
    """In batches. The row to keep comes first."""
    for batch in work.pages(lines.filter(Exists(others.filter(uid=OuterRef("uid"))))):
        by_uid = {other.uid: other for other in others.filter(uid__in=[line.uid for line in batch])}
        pairs = [(by_uid[line.uid], line) for line in batch]
        yield [(ours, theirs) if _precedence(ours) >= _precedence(theirs) else (theirs, ours) for ours, theirs in pairs]


def _precedence(line: Memory | Retraction) -> tuple[bool, ...]:
    """An erasure holds, and an author's own row knows more than the copy that was read from the repository."""
    is_purged = isinstance(line, Memory) and line.purged
    return is_purged, line.origin == Origin.LOCAL, line.origin != Origin.SHARED, line.is_published


def _fold_memories(pairs: list[tuple[Memory, Memory]]) -> None:
    """Two clones have a team's whole archive in common, so there is no query for each pair."""
    heirs = {double.pk: memory for memory, double in pairs}
    for mark in MARKS:
        gaining = [memory.pk for memory, double in pairs if getattr(double, mark) and not getattr(memory, mark)]
        Memory.objects.filter(pk__in=gaining).update(**{mark: True})
    sources = [source for source in Source.objects.filter(memory__in=heirs) if not heirs[source.memory_id].purged]
    for source in sources:
        source.pk, source.memory = None, heirs[source.memory_id]
    Source.objects.bulk_create(sources, ignore_conflicts=True)
    for binding in Replacement.objects.filter(memory__in=heirs, is_binding=True):
        Replacement.objects.filter(memory=heirs[binding.memory_id], target=binding.target).update(is_binding=True)
    earlier = {former.pk: heirs[former.memory_id] for former in FormerId.objects.filter(memory__in=heirs)}
    for project_id in {double.project_id for _, double in pairs}:
        Change.record(project_id, "memory", [double.pk for _, double in pairs if double.project_id == project_id])
    Memory.objects.filter(pk__in=heirs).only("pk").delete()
    former_ids = [FormerId(pk=pk, memory=memory) for pk, memory in (earlier | heirs).items()]
    FormerId.objects.bulk_create(former_ids, ignore_conflicts=True)


def _move_everything(gone: Project, kept: Project) -> None:
    changes = Change.objects.filter(project=gone)
    for kind in set(changes.values_list("kind", flat=True)):  # anew, since the index has passed their old ids
        Change.record(kept.pk, kind, changes.filter(kind=kind).values_list("ref", flat=True))
    for relation in Project._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel):
            name = relation.field.name
            relation.field.model._default_manager.filter(**{name: gone}).update(**{name: kept})


def _update_statuses(project: Project) -> None:
    """A line of the one may correct or retract a memory of the other."""
    replaced = Replacement.objects.filter(memory__project=project).values_list("target", flat=True)
    retractions = Retraction.objects.filter(project=project)
    statuses.update(project.pk, {*replaced, *retractions.values_list("target", flat=True)})
    purged = Memory.objects.filter(project=project, purged=True)
    retractions.filter(target__in=purged.values("uid")).update(reason="")
