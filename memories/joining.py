"""Making one project of two. Whatever points to the one that goes is moved, so only what both have needs code."""

import logging
from collections.abc import Collection, Iterator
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
    for memory, double in _pairs(memories, Memory.objects.filter(project=target)):
        _fold_memory(memory, double)
    for retraction, repeat in _pairs(retractions, Retraction.objects.filter(project=target)):
        retraction.settled |= repeat.settled
        retraction.is_binding |= repeat.is_binding
        retraction.erase |= repeat.erase
        retraction.save(update_fields=["settled", "is_binding", "erase"])
        repeat.delete()


def _pairs(lines: QuerySet[L], others: QuerySet[L]) -> Iterator[tuple[L, L]]:
    """The row to keep comes first."""
    for batch in work.pages(lines.filter(Exists(others.filter(uid=OuterRef("uid"))))):
        by_uid = {other.uid: other for other in others.filter(uid__in=[line.uid for line in batch])}
        for line in batch:
            other = by_uid[line.uid]
            yield (line, other) if _precedence(line) > _precedence(other) else (other, line)


def _precedence(line: Memory | Retraction) -> tuple[bool, ...]:
    """An erasure holds, and an author's own row knows more than the copy that was read from the repository."""
    is_purged = isinstance(line, Memory) and line.purged
    return is_purged, line.origin == Origin.LOCAL, line.origin != Origin.SHARED, line.is_published


def _fold_memory(memory: Memory, double: Memory) -> None:
    rows = Memory.objects.filter(pk=memory.pk)
    for mark in ("settled", "personal", "everywhere"):
        if getattr(double, mark) and not getattr(memory, mark):
            rows.update(**{mark: True})
    if not memory.purged:
        double.sources.exclude(digest__in=Source.objects.filter(memory=memory).values("digest")).update(memory=memory)
    if double.supersedes:
        binding = double.replacements.filter(is_binding=True).values("target")
        Replacement.objects.filter(memory=memory, target__in=binding).update(is_binding=True)
    FormerId.objects.filter(memory=double).update(memory=memory)
    FormerId.objects.update_or_create(pk=double.pk, defaults={"memory": memory})
    Change.record(double.project_id, "memory", [double.pk])
    double.delete()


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
