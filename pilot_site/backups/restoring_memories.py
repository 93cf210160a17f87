"""Merging a backup's memories, with their sources and retractions."""

from collections.abc import Iterator

from django.db import transaction

from memories.lib import jobs
from memories.models import Alias, FormerId, Memory, Project, Retraction, Source, Work
from memories.store import lookup, writer
from pilot_site.backups import restoring_history, restoring_projects
from pilot_site.backups.merging import Report, backup_rows, copy_row


def count_memories(old: Project, project: Project, report: Report, progress: jobs.Progress) -> None:
    """For a dry run."""
    for batch in _memory_batches(old, project, report, progress):
        known = 0
        if project.pk:
            uids = [memory.uid for memory in batch]
            known = lookup.memories_with_uids(project, uids).count()
        report.memories += len(batch) - known
        report.already_here += known


def restore_memories(old: Project, project: Project, report: Report, progress: jobs.Progress) -> None:
    work_ids = _restore_works(old, project)
    for batch in _memory_batches(old, project, report, progress):
        for memory in batch:
            memory.work_id = work_ids.get(memory.work_id)
        _store_memories(project, batch, report)
    for retractions in jobs.in_pages(backup_rows(Retraction).filter(project=old)):
        for retraction in retractions:
            retraction.work_id = work_ids.get(retraction.work_id)
        _restore_retractions(project, retractions)


def _memory_batches(old: Project, project: Project, report: Report, progress: jobs.Progress) -> Iterator[list[Memory]]:
    """Without the memories that have gone to another project since."""
    total = backup_rows(Memory).count()
    elsewhere = Memory.objects.filter(project__in=restoring_projects.projects_split_from(old, project))
    if not restoring_projects.has_alias(old, Alias.Kind.PATH):  # imported history that was waiting for a checkout
        elsewhere = Memory.objects.all()
    for batch in jobs.in_pages(backup_rows(Memory).filter(project=old)):
        uids = [memory.uid for memory in batch]
        placed = set(elsewhere.filter(uid__in=uids).values_list("uid", flat=True))
        report.already_here += len(placed)
        yield [memory for memory in batch if memory.uid not in placed]
        progress(report.memories + report.already_here, total)


def _restore_works(old: Project, project: Project) -> dict[int | None, int]:
    """Returns the id here of each."""
    ids: dict[int | None, int] = {}
    for former in backup_rows(Work).filter(project=old):
        here = project.works.filter(
            clone=former.clone,
            branch=former.branch,
            start=former.start,
            began=former.began,
            merged_in=former.merged_in,
        ).first()
        if not here:
            here = copy_row(former, project_id=project.pk)
            here.save()
        ids[former.pk] = here.pk
    return ids


def _store_memories(project: Project, batch: list[Memory], report: Report) -> None:
    old_ids = {memory.uid: memory.pk for memory in batch}
    sources = _sources_to_restore(project, batch)
    rows = [copy_row(memory, keep_id=True) for memory in batch]
    with transaction.atomic():
        added = writer.store_missing_lines(project, rows, None)
        new_ids = {}
        unpurged = lookup.memories_with_uids(project, old_ids).filter(purged=False)
        for uid, pk in unpurged.values_list("uid", "pk"):
            new_ids[old_ids[uid]] = pk
        _restore_sources(sources, new_ids)
        _restore_former_ids(new_ids)
    for memory in added:
        old_id = old_ids[memory.uid]
        if old_id != memory.pk:
            report.collisions[old_id] = memory.pk
    report.memories += len(added)
    report.already_here += len(batch) - len(added)


def _sources_to_restore(project: Project, batch: list[Memory]) -> list[Source]:
    """Without the excerpts of evidence that has been erased here."""
    ids = [memory.pk for memory in batch]
    sources = list(backup_rows(Source).filter(memory__in=ids))
    digests = [source.digest for source in sources]
    erased = restoring_history._erased_among(project, digests)
    for source in sources:
        if source.digest in erased:
            source.excerpt = Source.ERASED
    return sources


def _restore_sources(sources: list[Source], new_ids: dict[int, int]) -> None:
    rows = []
    for source in sources:
        if source.memory_id in new_ids:
            rows.append(copy_row(source, memory_id=new_ids[source.memory_id]))
    Source.objects.bulk_create(rows, ignore_conflicts=True)


def _restore_former_ids(new_ids: dict[int, int]) -> None:
    rows = []
    for former in backup_rows(FormerId).filter(memory__in=list(new_ids)):
        rows.append(FormerId(pk=former.pk, memory_id=new_ids[former.memory_id]))
    FormerId.objects.bulk_create(rows, ignore_conflicts=True)


def _restore_retractions(project: Project, batch: list[Retraction]) -> None:
    targets = [retraction.target for retraction in batch]
    purged = lookup.memories_with_uids(project, targets).filter(purged=True)
    purged_uids = set(purged.values_list("uid", flat=True))
    rows = [copy_row(retraction) for retraction in batch]
    for row in rows:
        if row.target in purged_uids:
            row.reason = ""  # it may quote the memory
    writer.store_missing_lines(project, rows, None)
